"""The gate in whole algorithms. `Alarm` raises unless the agent idles when it should."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, Tuple
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.env.multi_agent_env import make_multi_agent

import zoo
from zoo.rllib.common.versions import set_learner
from zoo_tests.cases import floats
from zoo_tests.envs import Alarm
from zoo_tests.helpers import (
    MODES,
    ROUTES,
    STACKS,
    assert_trained,
    base_config,
    model_of,
    small,
    trained_model_of,
    use,
    weights_of,
    with_filter,
)
from zoo_tests.runs import PREVIOUS, config_for, two_players

GATE = {"key": "alarm", "above": 0.5}
THRUST = Box(np.float32([-2, 0] * 3), np.float32([5, 10] * 3))


def watch_alarms(model, tower):
    """The alarm of each row that reaches the tower."""
    seen = []
    getattr(model, tower).register_forward_pre_hook(
        lambda _, x: seen.extend(x[0]["alarm"].flatten().tolist())
    )
    return seen


@pytest.mark.parametrize("route", [*ROUTES, *MODES])
@pytest.mark.one_in(2)
def test_it_learns_its_decisions(build_algo, route):
    config = base_config(route, Alarm, masked=True).env_runners(num_envs_per_env_runner=8)
    config.training(train_batch_size=400, minibatch_size=64, num_epochs=4, lr=1e-2, gamma=0.5)
    config.framework(eager_tracing=True)
    algorithm = build_algo(use(config, route, "zoo_gated", gate=GATE, fcnet_hiddens=[16]))
    returns = (algorithm.train()["env_runners"]["episode_return_mean"] for _ in range(20))
    assert any(mean > 2.4 for mean in returns)  # Guessing earns 1, and the best play 3.


@pytest.mark.parametrize("name", ["zoo_gated", "zoo_lstm"])
@pytest.mark.parametrize("stack", STACKS)
def test_no_idle_row_reaches_the_actor(build_algo, stack, name):
    algorithm = build_algo(
        zoo.configure(base_config(stack, Alarm), name, **small(name) | {"gate": GATE})
    )
    watched = [watch_alarms(model(algorithm), "actor") for model in (model_of, trained_model_of)]
    algorithm.train()
    assert [set(alarms) for alarms in watched] == [{1}] * len(watched)


@pytest.mark.parametrize("route", [*STACKS, "tf2"])
@pytest.mark.parametrize(
    ("actions", "idle", "normalise"),
    [
        (THRUST, np.float32([1.5, 0] * 3), True),
        (THRUST, np.float32([0, 0] * 3), False),
        (Tuple([Discrete(3), floats(2)]), (2, np.float32([0.5, 0])), True),
    ],
)
def test_other_actions_in_the_environments_units(build_algo, route, actions, idle, normalise):
    config = base_config(route, Alarm, action_space=actions, idle=idle)
    config.environment(normalize_actions=normalise).training(entropy_coeff=0.01)
    name = "zoo_fc" if route == "tf2" else "zoo_lstm"
    # With normalised values, rewards that are all 0 would leave nothing to learn.
    options = small(name) | {"gate": GATE, "idle_action": idle, "normalize_values": False}
    algorithm = build_algo(zoo.configure(config, name, **options))
    before = weights_of(algorithm)
    algorithm.train()
    assert_trained(before, weights_of(algorithm))
    env, agent = Alarm(config.env_config | {"rate": 0}), zoo.load(algorithm)
    assert env.step(agent.act(env.reset()[0], explore=True))[1] == 0


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("algorithm", [APPOConfig, IMPALAConfig])
def test_asynchronous_algorithms(build_algo, stack, algorithm):
    idle = np.float32([1, 2] * 3)
    config = base_config(stack, Alarm, algorithm, action_space=THRUST, idle=idle)
    options = small("zoo_lstm") | {"gate": GATE, "idle_action": idle, "max_seq_len": 4}
    algorithm = build_algo(zoo.configure(config, "zoo_lstm", **options))
    before = weights_of(algorithm)
    for _ in range(50):
        algorithm.train()
        if (weights_of(algorithm)["value_head.bias"] != before["value_head.bias"]).any():
            break
    assert_trained(before, weights_of(algorithm))


@pytest.mark.parametrize("route", [*STACKS, "tf"])
def test_nothing_but_idle_steps(build_algo, route):
    algorithm = build_algo(zoo.configure(base_config(route, Alarm, rate=0), "zoo_gated", gate=GATE))
    before = weights_of(algorithm)
    assert algorithm.train()["num_env_steps_sampled_lifetime"] == 64
    after = weights_of(algorithm)
    np.testing.assert_equal(after["policy_head.weight"], before["policy_head.weight"])
    assert all(np.isfinite(array).all() for array in after.values())


@pytest.mark.one_in(8)
def test_two_learners_stay_equal_when_one_has_no_decision(build_algo):
    config = base_config("new", Alarm, rate=0.06).learners(num_learners=2)
    algorithm = build_algo(zoo.configure(config, "zoo_gated", gate=GATE))
    before = weights_of(algorithm)
    results = [algorithm.train()["learners"] for _ in range(12)]
    assert "skipped" not in str(results)
    assert_trained(before, weights_of(algorithm))
    learners = algorithm.learner_group.foreach_learner(lambda own: own.module.get_state())
    np.testing.assert_equal(*(result.get() for result in learners))


def test_one_gated_player_of_two(build_algo):
    config = base_config("new", make_multi_agent(lambda settings: Alarm(settings)), num_agents=2)
    config.environment(disable_env_checking=True)
    config.multi_agent(policies={"p0", "p1"}, policy_mapping_fn=lambda agent, *_, **__: f"p{agent}")
    zoo.configure(config, "zoo_gated", gate=GATE)
    zoo.configure(config, "zoo_lstm", module_id="p1", gate=GATE, **small("zoo_lstm"), **PREVIOUS)
    algorithm = build_algo(config)
    before = {player: weights_of(algorithm, player) for player in ("p0", "p1")}
    algorithm.train()
    algorithm.train()
    for player, weights in before.items():
        assert_trained(weights, weights_of(algorithm, player))


@pytest.mark.parametrize("players", [1, 2])
def test_folding_leaves_the_runners_episodes_alone(build_algo, players):
    """A local runner reports an episode's return from the very chunks that the learner got."""
    config = base_config("new") if players == 1 else two_players("new")
    algorithm = build_algo(zoo.configure(config, "zoo_gated", gate={"index": 2, "above": 0.02}))
    chunks = algorithm.env_runner.sample()
    returns = [chunk.get_return() for chunk in chunks]
    algorithm.learner_group.update(episodes=list(chunks), timesteps={})
    assert [chunk.get_return() for chunk in chunks] == returns


class Recording(PPOTorchLearner):
    def compute_loss_for_module(self, *, batch, fwd_out, **kwargs):
        self.batch, self.logits = batch, fwd_out["action_dist_inputs"]
        return super().compute_loss_for_module(batch=batch, fwd_out=fwd_out, **kwargs)


def test_the_learner_sees_what_the_sampler_saw(build_algo):
    """So the folded sequences have the right states, previous actions and previous rewards."""
    config = set_learner(base_config("new", Alarm, rate=0.5), learner_class=Recording)
    config.training(lr=0, train_batch_size=37, minibatch_size=None, num_epochs=1)
    options = small("zoo_lstm") | PREVIOUS | {"gate": GATE, "max_seq_len": 3}
    algorithm = build_algo(zoo.configure(config, "zoo_lstm", **options))
    learner = algorithm.learner_group._learner
    for _ in range(3):
        algorithm.train()
        real = learner.batch["loss_mask"]
        assert learner.batch["obs"]["alarm"][real].mean() > 0.7  # Unfolded, it is 0.5.
        sampled = learner.batch["action_dist_inputs"][real]
        torch.testing.assert_close(learner.logits[real], sampled, rtol=0, atol=1e-7)


@pytest.mark.parametrize("stack", STACKS)
def test_a_filter_would_move_the_threshold(build_algo, stack):
    config = zoo.configure(with_filter(config_for(stack)), "zoo_gated", gate={"above": 0})
    with pytest.raises(ValueError, match="The gate would then read normalised numbers"):
        build_algo(config)


def test_a_learner_class_that_cannot_be_extended():
    config = set_learner(config_for("new"), learner_class=TorchLearner)
    with pytest.raises(ValueError, match="would have to replace your learner class"):
        zoo.configure(config, "zoo_fc").validate()
