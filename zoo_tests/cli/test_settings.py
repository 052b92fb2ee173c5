"""What `zoo train` makes of the values, the sizes and the environments that it is given."""

import math
import shlex
from itertools import product

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, Tuple

import zoo
from zoo.cli import environments, main
from zoo.cli.arguments import assignment
from zoo.cli.errors import UsageError
from zoo.cli.parser import make_parser
from zoo.cli.settings import apply_recipe, make_config
from zoo.training.environments import of_config
from zoo_tests.older_ray.installed import new_gymnasium

CARTPOLE = "--env CartPole-v1 --model zoo_fc --steps 9000"


def parsed(flags):
    arguments = make_parser().parse_args(["train", "--seed", "0", *shlex.split(flags)])
    apply_recipe(arguments)
    return arguments


class Lamp(gymnasium.Env):
    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)

    def __init__(self, lit=True, mode="on", dimmed: bool | None = None, **others):
        self.settings = {"lit": lit, "mode": mode, "dimmed": dimmed, **others}

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), 1.0, True, False, {}


class Foragers(Lamp):
    """Two agents in one gymnasium environment."""

    def __init__(self, paid_as="list", is_continuous=False):
        self.reward = {"list": [0, 1], "array": np.ones(2), "dict": {"a": 0, "b": 1}}[paid_as]
        self.action_space = Box(-1, 1, (2,)) if is_continuous else Discrete(2)

    def step(self, action):
        return np.zeros(1, np.float32), self.reward, False, False, {}


class PairOfForagers(Foragers):
    def __init__(self):
        self.reward, self.action_space = [0, 1], Tuple([Discrete(6), Discrete(6)])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a=FALSE", False),
        ("a=tRue", True),
        ("a=false\r", False),
        (" a = False ", False),
        ("a=NULL", None),
        ("a=-Inf", -math.inf),
        ("a={'b': FALSE, 'c': [true, none]}", {"b": False, "c": [True, None]}),
        ("a='FALSE'", "FALSE"),
        ("a=falsetto", "falsetto"),
    ],
)
def test_constants_in_any_letter_case(text, value):
    assert assignment(text) == ("a", value)


@pytest.mark.parametrize(
    ("env", "setting", "words"),
    [
        ("FrozenLake-v1", "is_slippery=no", "takes true or false"),
        ("FrozenLake-v1", "is_slippery=Flase", "takes true or false"),
        ("FrozenLake-v1", "is_slippery=", "takes true or false"),
        pytest.param(
            "zoo.tasks:MaskedTaxi-v0", "is_rainy=nope", "takes true or false", marks=new_gymnasium
        ),
        (f"{__name__}:Lamp", "lit=off", "takes true or false"),
        (f"{__name__}:Lamp", "dimmed=never", "takes true or false"),
        (f"{__name__}:Lamp", "unknown=OFF", "is ambiguous"),
    ],
)
def test_a_word_for_a_boolean_is_refused(env, setting, words, capsys):
    for command in (["eval", "random"], ["train", "--model", "zoo_fc", "--steps", "1"]):
        assert main([*command, "--env", env, "--env-config", setting]) == 2
        assert words in capsys.readouterr().err


def test_words_reach_an_environment_as_plain_text():
    flags = f"--env {__name__}:Lamp --model zoo_fc --steps 1 --env-config lit=FALSE"
    flags += """ --env-config mode=off --env-config colour=red --env-config answer='"no"'"""
    name, stored = of_config(vars(make_config(parsed(flags))))
    expected = {"lit": False, "mode": "off", "dimmed": None, "colour": "red", "answer": "no"}
    assert environments.make(name, stored).settings == expected
    assert {type(value) for value in stored.values()} == {bool, str}


def test_an_earlier_runs_word_still_means_what_it_did():
    lake = environments.make("FrozenLake-v1", {"is_slippery": "no"})
    assert len(lake.unwrapped.P[0][0]) == 3


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--stack old --set clip_rewards=off", "is ambiguous"),
        ("--set use_kl_loss=off", "takes true or false"),
        ("-o vf_share_layers=no", "valid boolean"),
    ],
)
def test_a_word_for_a_boolean_setting_or_option_is_refused(flags, words):
    with pytest.raises(UsageError, match=words):
        make_config(parsed(f"{CARTPOLE} {flags}"))


@pytest.mark.parametrize(
    ("flags", "batch", "minibatch"),
    [
        (f"{CARTPOLE}", 1024, 256),
        (f"{CARTPOLE} --set train_batch_size=64", 64, 64),
        (f"{CARTPOLE} --set train_batch_size=64 --stack old", 64, 64),
        (f"{CARTPOLE} --set train_batch_size=64 --set num_learners=2", 64, 32),
        (f"{CARTPOLE} --set train_batch_size_per_learner=48 --learners 2", 96, 48),
        (f"{CARTPOLE} --set train_batch_size=512 --steps 300", 512, 256),
        (f"{CARTPOLE} --set minibatch_size=4096 --learners 2", 8192, 4096),
        (f"{CARTPOLE} --set minibatch_size=none", 1024, None),
        (f"{CARTPOLE} --set rollout_fragment_length=750 --env-runners 2", 12000, 256),
        (f"{CARTPOLE} --stack old --model zoo_lstm -o max_seq_len=300", 1024, 300),
        ("--recipe taxi", 1024, 256),
        ("--recipe taxi --set train_batch_size=64", 64, 64),
        ("--recipe taxi --set minibatch_size=4000", 4000, 4000),
        ("--recipe taxi --set train_batch_size=200 --set rollout_fragment_length=50", 200, 200),
        ("--recipe pendulum-sac --set n_step=5", 64, None),
    ],
)
def test_the_default_sizes_give_way(flags, batch, minibatch):
    config = make_config(parsed(flags))
    config.validate()
    assert (config.total_train_batch_size, config.minibatch_size) == (batch, minibatch)


def test_sizes_that_the_user_set_stay_even_if_they_clash():
    with pytest.raises(UsageError, match="minibatch_size"):
        make_config(parsed(f"{CARTPOLE} --set train_batch_size=64 --set minibatch_size=128"))


@pytest.mark.parametrize(
    ("algorithm", "stack"),
    [*product(["PPO", "APPO", "IMPALA"], ["new", "old"]), ("DQN", "new"), ("SAC", "new")],
)
def test_a_batch_may_take_a_day_to_sample(algorithm, stack):
    env = "Pendulum-v1" if algorithm == "SAC" else "CartPole-v1"
    config = make_config(parsed(f"{CARTPOLE} --env {env} --algo {algorithm} --stack {stack}"))
    assert min(config.sample_timeout_s, config.evaluation_sample_timeout_s) > 24 * 3600


@pytest.mark.one_in(4)
def test_ray_takes_the_long_timeouts(build_algo):
    flags = f"--env {__name__}:Lamp --model zoo_fc --steps 8 --env-runners 1"
    flags += " --set evaluation_interval=1 --set evaluation_num_env_runners=1"
    result = build_algo(make_config(parsed(flags))).train()
    assert result["num_env_steps_sampled_lifetime"] == 8
    assert result["evaluation"]["env_runners"]["episode_return_mean"] == 1


@pytest.mark.parametrize(
    "flags",
    [
        "PairOfForagers",
        "PairOfForagers --stack old",
        "Foragers --algo DQN --env-config paid_as=dict",
        "Foragers --algo APPO --model zoo_lstm --normalize",
        "Foragers --algo SAC --env-config paid_as=array --env-config is_continuous=true",
    ],
)
def test_a_reward_for_each_agent_is_one_line(flags, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(f"train --model zoo_fc --steps 8 --env {__name__}:{flags}".split()) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert "an environment for several agents" in line
    assert not list(tmp_path.iterdir())


def test_evaluation_names_a_reward_for_each_agent_too(capsys):
    with pytest.raises(ValueError, match=r"for several agents.*\[0, 1\]"):
        zoo.evaluate("random", PairOfForagers())
    assert main(["eval", "random", "--env", f"{__name__}:Foragers"]) == 2
    assert "for several agents" in capsys.readouterr().err.splitlines()[-1]
