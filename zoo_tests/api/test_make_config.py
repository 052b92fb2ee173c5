"""`zoo.make_config` and `zoo.train`."""

import json
from io import StringIO

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Sequence
from pettingzoo.classic import rps_v2, tictactoe_v3
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.bc import BCConfig
from ray.rllib.env.multi_agent_env import make_multi_agent

import zoo
from zoo.cli import main
from zoo.training.curve import Curve
from zoo_tests.helpers import base_config
from zoo_tests.runs import two_players


class Queue(gymnasium.Env):
    """Its observation has a list of any length."""

    action_space = Discrete(2)

    def __init__(self, width=2):
        self.observation_space = Dict(jobs=Sequence(Box(0, 1, (width,))))
        self.job = np.ones(width, np.float32)

    def reset(self, *, seed=None, options=None):
        return {"jobs": (self.job,)}, {}

    def step(self, action):
        return {"jobs": (self.job, self.job)}, float(action), True, False, {}


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def options_of(config):
    return config.rl_module_spec.model_config["_zoo_keywords"]


def test_the_settings_come_from_the_spaces_and_not_from_the_name():
    def alias():
        return gymnasium.make("Pendulum-v1")

    named, other = zoo.make_config("Pendulum-v1"), zoo.make_config(alias)
    assert named.env == "Pendulum-v1"
    differing = {key for key, value in vars(named).items() if repr(value) != repr(vars(other)[key])}
    assert differing <= {"env", "_zoo_env", "_zoo_requests", "policies"}
    assert options_of(named) == options_of(other)
    assert options_of(named)["free_log_std"]
    assert "free_log_std" not in options_of(zoo.make_config("CartPole-v1"))


def test_the_users_options_and_later_settings_win():
    config = zoo.make_config("CartPole-v1", "zoo_fc", fcnet_hiddens=[5]).training(lr=0.5)
    assert (options_of(config)["fcnet_hiddens"], config.to_dict()["lr"]) == ([5], 0.5)


def test_a_source_of_weights_keeps_its_own_layers():
    env = gymnasium.make("Pendulum-v1")
    source = zoo.build("zoo_fc", env.observation_space, env.action_space, fcnet_activation="relu")
    config = zoo.make_config("Pendulum-v1", weights=source, freeze="hidden")
    assert config.rl_module_spec.module_class is zoo.FreezableFCModule
    assert options_of(config)["fcnet_activation"] == "relu"
    assert not options_of(config).get("normalize_observations")


def test_the_environment_may_be_replaced_afterwards():
    config = zoo.make_config("Taxi-v3").environment("CartPole-v1")
    assert config.env_config == {}
    assert zoo.summary(config).total


def test_an_environments_own_error_comes_out(ray_cluster):
    class Broken(Queue):
        def step(self, action):
            raise KeyError("the fault")

    with pytest.raises(KeyError, match="the fault"):
        zoo.train(zoo.make_config(Broken, steps=16))


def test_a_recipe():
    config = zoo.make_config(recipe="repeat-previous-medium")
    assert (config.lr[-1][0], config.gamma, options_of(config)["max_seq_len"]) == (30_000, 0.5, 52)


def test_a_trained_policy_goes_on_at_a_lower_rate():
    rates = [
        zoo.make_config("Pendulum-v1", "zoo_fc", **options).lr[0][1]
        for options in ({}, {"weights": "pendulum"}, {"weights": "pendulum", "freeze": "hidden"})
    ]
    assert rates == [2e-3, 3e-4, 2e-3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "an environment, such as"),
        ({"env": gymnasium.make("CartPole-v1")}, "its ID, its class or a function"),
        ({"env": "CartPole-v1", "algo": "PP0"}, "Unknown algo"),
        ({"env": "CartPole-v1", "model": "zoo_fcc"}, "Did you mean 'zoo_fc'"),
        ({"env": "CartPole-v1", "steps": 0.5}, "whole number"),
        ({"env": "CartPole-v1", "steps": "100k"}, "whole number"),
        ({"env": "CartPole-v1", "lr": 0.1}, "'lr' is a setting of RLlib's"),
        ({"env": "CartPole-v1", "model": "PPO"}, "algo='PPO'"),
        ({"env": lambda: StringIO()}, "no gymnasium environment"),
        ({"recipe": "taxy"}, "Did you mean 'taxi'"),
        ({"recipe": "taxi", "algo": "dqn"}, "is for PPO"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        zoo.make_config(**arguments)


def test_three_lines_learn(ray_cluster):
    agent = zoo.train(zoo.make_config("CartPole-v1", steps=10_000).debugging(seed=0))
    assert zoo.evaluate(agent, "CartPole-v1", 5).mean > 150  # An untrained policy gets under 60.


@pytest.mark.parametrize(
    ("env", "arguments", "entries"),
    [
        ("Taxi-v3", {}, {"action_mask", "observation"}),
        ("Taxi-v3", {"algo": "DQN", "memory": "gru"}, {"action_mask", "observation"}),
        ("minigrid:MiniGrid-Empty-5x5-v0", {}, {"direction", "image", "mission"}),
        (Queue, {"env_config": {"width": 3}}, {"jobs"}),
        ("Pendulum-v1", {"algo": "SAC"}, None),
        (tictactoe_v3.env, {}, {"action_mask", "observation"}),
        (rps_v2.parallel_env, {"algo": "DQN"}, None),
        (
            make_multi_agent("CartPole-v1"),
            {"env_config": {"num_agents": 2}, "memory": "lstm"},
            None,
        ),
    ],
)
def test_it_trains_and_plays_on_the_environment_as_it_is(ray_cluster, env, arguments, entries):
    agent = zoo.train(zoo.make_config(env, steps=64, **arguments).debugging(seed=0), out="run")
    assert entries is None or set(agent.observation_space) == entries
    if not isinstance(env, str):
        settings = arguments.get("env_config", {})
        env = env(settings) if "num_agents" in settings else env(**settings)
    scores = [zoo.evaluate(x, env, 2, max_steps=20).returns for x in (agent, "run")]
    assert scores[0] == scores[1]


def test_a_name_from_tune(ray_cluster):
    tune.register_env("queue", lambda config: Queue(**config))
    agent = zoo.train(zoo.make_config("queue", steps=16, env_config={"width": 5}))
    assert agent.observation_space["jobs"]["rows"].shape[1] == 5
    assert zoo.evaluate(agent, lambda: Queue(5), 1).lengths == [1]


def test_the_command_goes_on_with_a_run_from_python(ray_cluster, tmp_path):
    config = zoo.make_config("Taxi-v3", steps=1000).training(train_batch_size=256)
    zoo.train(config, 256, out="run")
    assert config.lr[-1][0] == 1000
    assert Algorithm.from_checkpoint(str(tmp_path / "run/checkpoint")).config.lr[-1][0] == 256
    assert json.loads((tmp_path / "run/run.json").read_text())["model"] == "zoo_auto"
    with pytest.raises(ValueError, match=r"earlier run.* another out="):
        zoo.train(config, out="run")
    assert main(["train", "--resume", "run", "--steps", "2048"]) == 0
    assert max(Curve.read(tmp_path / "run/learning_curve.csv").training) >= 2048
    assert main(["eval", "run", "--episodes", "1"]) == 0


def test_an_interrupt_saves_the_run_and_goes_on_up(ray_cluster):
    def interrupt(*, result, **_):
        if result["training_iteration"] == 2:
            raise KeyboardInterrupt

    config = zoo.configure(base_config("new"), "zoo_fc").callbacks(on_train_result=interrupt)
    with pytest.raises(KeyboardInterrupt):
        zoo.train(config, 1000, out="run")
    assert zoo.load("run").act(np.zeros(4)) in (0, 1)


def test_several_policies_give_an_agent_each(ray_cluster):
    config = zoo.configure(two_players("new"), "zoo_fc", fcnet_hiddens=[4])
    assert zoo.train(config, 64).keys() == set(config.policies)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("CartPole-v1", "takes a config"),
        (base_config("new"), "Give zoo.train its steps"),
        (BCConfig().offline_data(input_=["data"]), "recorded data"),
    ],
)
def test_what_cannot_be_trained_leaves_no_folder(tmp_path, config, message):
    with pytest.raises((TypeError, ValueError), match=message):
        zoo.train(config)
    assert not [*tmp_path.iterdir()]
