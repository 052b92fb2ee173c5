"""`zoo.diagnose`. `make faults` breaks real runs, and follows the advice."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict
from gymnasium.wrappers import TransformObservation
from pettingzoo.classic import tictactoe_v3
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn

import zoo
from zoo.api.findings import findings_of
from zoo.cli import main
from zoo.trained import trained_policies
from zoo_tests.helpers import base_config

CARTPOLE = "CartPole-v1"


def model_for(env, name="zoo_fc", **options):
    env = gymnasium.make(env) if isinstance(env, str) else env
    return zoo.build(name, env.observation_space, env.action_space, **options)


def found(source, env, **settings):
    return {x.rule: x for x in zoo.diagnose(source, env, **{"episodes": 4} | settings).failures}


@pytest.mark.slow
@pytest.mark.one_in(2)
@pytest.mark.parametrize("name", trained_policies())
def test_a_trained_policy_is_clean(name):
    report = zoo.diagnose(name, trained_policies()[name]["env"], 4, max_steps=200)
    assert report.ok, report
    assert report.layers


@pytest.mark.parametrize(
    ("activation", "bias", "rule"), [("relu", -50, "dead-units"), ("tanh", 50, "saturation")]
)
def test_a_layer_that_passes_nothing_is_named(activation, bias, rule):
    model = model_for(CARTPOLE, fcnet_hiddens=[20, 20], fcnet_activation=activation)
    assert rule not in found(model, CARTPOLE)
    model.critic.layers[1].bias.data[:18] = bias
    seen = found(model, CARTPOLE)[rule].seen
    assert seen.startswith(("90%", "95%", "100%"))
    assert "critic.layers.1" in seen
    assert "actor" not in seen


def test_dead_channels_are_units():
    env = gymnasium.make("zoo.tasks:LavaGapPixels-v0")
    model = model_for(env, "zoo_cnn", conv_filters=[[10, 4, 4]])
    name, layer = next(x for x in model.named_modules() if isinstance(x[1], torch.nn.Conv2d))
    layer.bias.data[:] = torch.tensor([50.0] + [-50.0] * 9)
    [row] = [x for x in zoo.diagnose(model, env, 1, max_steps=5).layers if x.name == name]
    assert (row.units, row.dead) == (10, pytest.approx(0.9))


@pytest.mark.parametrize(("scale", "seen"), [(1e5, "typical size"), (1e-5, "ever larger")])
def test_an_entry_on_another_scale_is_named_unless_it_is_normalised(scale, seen):
    box, key = Box(-np.inf, np.inf, (4,)), "<b>price</b>"
    env = TransformObservation(
        gymnasium.make(CARTPOLE), lambda x: {"x": x, key: scale * x}, Dict({"x": box, key: box})
    )
    report = zoo.diagnose(model_for(env), env, 4)
    [failure] = [x for x in report.failures if x.rule == "input-scale"]
    assert f"the entry {key!r}" in failure.seen
    assert seen in failure.seen
    assert key not in report._repr_html_()
    assert "input-scale" not in found(model_for(env, normalize_observations=True), env)


def test_a_critic_is_blind_if_it_explains_nothing_and_not_if_it_has_another_scale():
    agent = zoo.load("pendulum")
    head = agent._actor.policy.network.value_head
    head.weight.data *= 0.01
    assert not found(agent, "Pendulum-v1", episodes=10)
    head.weight.data *= 0
    assert [*found(agent, "Pendulum-v1", episodes=10)] == ["blind-critic"]


def test_a_policy_that_is_sure_and_no_better_than_chance():
    model = model_for(CARTPOLE)
    assert "no-exploration" not in found(model, CARTPOLE, episodes=10)
    model.policy_head.bias.data[0] = 20
    assert "entropy_coeff" in found(model, CARTPOLE, episodes=10)["no-exploration"].fix
    narrow = model_for("Pendulum-v1", log_std_init=-6.0)
    narrow.policy_head.bias.data[0] = 1
    assert "no-exploration" in found(narrow, "Pendulum-v1", episodes=12)


def test_a_sure_policy_is_no_fault_where_cuts_or_luck_hide_its_lead():
    climber = model_for("MountainCar-v0", fcnet_hiddens=[])
    climber.policy_head.weight.data = torch.tensor([[0, -1e7], [0, 0], [0, 1e7]])
    assert "no-exploration" not in found(climber, "MountainCar-v0", max_steps=50)
    gambler = model_for("Blackjack-v1", fcnet_hiddens=[])  # It draws up to 14.
    gambler.policy_head.weight.data[1, :32] = 20 * torch.where(torch.arange(32) < 15, 1, -1)
    assert not any(found(gambler, "Blackjack-v1", episodes=10, seed=10 * n) for n in range(10))


class Normed(TorchRLModule):
    def setup(self):
        self.fc, self.norm, self.pi = nn.Linear(4, 8), nn.LayerNorm(8), nn.Linear(8, 2)
        self.norm.bias.data -= 50

    def _forward(self, batch, **kwargs):
        return {"action_dist_inputs": self.pi(torch.relu(self.norm(self.fc(batch["obs"]))))}


def test_a_users_module_that_calls_its_activation_after_a_norm():
    env = gymnasium.make(CARTPOLE)
    module = Normed(observation_space=env.observation_space, action_space=env.action_space)
    assert found(module, env)["dead-units"].seen == "100% of the 8 units of fc"


def test_a_game_with_one_policy():
    game = tictactoe_v3.env()
    model = zoo.build("zoo_fc", game.observation_space("player_1"), game.action_space("player_1"))
    report = zoo.diagnose(model, game, 4)
    assert report.ok
    assert "policy_head" in str(report)


def test_it_leaves_an_agent_and_its_model_as_they_were():
    agent, observation = zoo.load("cartpole-memory"), np.float32([0.1, 0.1])
    agent.act(observation)
    before = agent.value(observation)
    zoo.diagnose(agent, "zoo.tasks:CartPoleNoVelocity-v0", 1, max_steps=5)
    assert agent.value(observation) == before
    assert not any(x._forward_hooks or x._forward_pre_hooks for x in agent._actor.modules())


@pytest.mark.parametrize("is_stock", [False, True])
def test_a_live_algorithm_shows_its_gradients(build_algo, is_stock):
    config = base_config("new")
    algorithm = build_algo(config if is_stock else zoo.configure(config, "zoo_fc"))
    algorithm.train()
    report = zoo.diagnose(algorithm, CARTPOLE, 2)
    assert [x.activation for x in report.layers].count("tanh") == 4
    assert all(x.gradient > 0 for x in report.layers if "vf" not in x.name)
    assert "gradient" in str(report)


def test_a_run_ends_with_its_findings(build_algo):
    algorithm = build_algo(zoo.make_config(CARTPOLE, "zoo_fc"))
    algorithm.learner_group._learner.module["default_policy"].policy_head.bias.data[0] = 20
    assert "no-exploration" in findings_of(algorithm, steps=10_000)
    assert not findings_of(algorithm, steps=2000)


def test_the_command(tmp_path, capsys):
    assert main(["diagnose", "taxi", "--episodes", "2", "--max-steps", "20"]) == 0
    assert "no faults" in capsys.readouterr().out
    model = model_for(CARTPOLE)
    model.policy_head.bias.data[0] = 20
    zoo.load(model).save(file := tmp_path / "sure.safetensors")
    assert main(["diagnose", str(file), "--env", CARTPOLE]) == 1
    assert "no-exploration" in capsys.readouterr().out
    assert main(["diagnose", str(file), "--env", "Pendulum-v1"]) == 2
