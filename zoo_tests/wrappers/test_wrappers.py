from collections import namedtuple

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Sequence
from gymnasium.utils.env_checker import check_env

import zoo
from zoo.wrappers import MaskFromEnv, SkipIdle
from zoo_tests.envs import Alarm
from zoo_tests.helpers import STACKS, base_config


class Script(gymnasium.Env):
    """Shows these observations, and pays 1, 2, 4, and so on."""

    observation_space, action_space = Box(0, 9, (1,)), Discrete(3)

    def __init__(self, *observations):
        self.observations = np.float32(observations)[:, None]

    def reset(self, *, seed=None, options=None):
        self.actions = []
        return self.observations[0], {}

    def step(self, action):
        self.actions.append(action)
        time = len(self.actions)
        return (
            self.observations[time],
            2 ** (time - 1),
            time == len(self.observations) - 1,
            False,
            {},
        )


def test_skip_idle():
    env = SkipIdle(Script(0, 1, 0, 0, 2, 0, 0), {"above": 0}, idle_action=2, gamma=0.5)
    assert env.reset() == ([1], {"idle_steps": 1, "idle_reward": 1})
    assert env.step(0) == ([2], 2 + 4 / 2 + 8 / 4, False, False, {"idle_steps": 2})
    assert env.step(1) == ([0], 16 + 32 / 2, True, False, {"idle_steps": 1})
    assert env.unwrapped.actions == [2, 0, 2, 2, 1, 2]


def test_skip_idle_passes_over_idle_episodes():
    env = SkipIdle(Alarm({"rate": 0.02}), lambda observation: observation["alarm"][:, 0] > 0)
    assert all(env.reset(seed=seed)[0]["alarm"] for seed in range(10))
    with pytest.raises(ValueError, match="stayed shut"):
        SkipIdle(Script(0, 0), {"above": 0}).reset()


def test_a_mask_from_the_info():
    env = MaskFromEnv(gymnasium.make("Taxi-v3"))
    check_env(env, skip_render_check=True)
    observation, info = env.reset(seed=0)
    assert observation["observation"] == env.unwrapped.s
    np.testing.assert_equal(observation["action_mask"], info["action_mask"])


class WithMethod(Alarm):
    def action_masks(self):
        return [[True, False], [False, True, True]]


def test_a_mask_from_a_method_joins_a_dict():
    inner = gymnasium.wrappers.TimeLimit(WithMethod({"action_space": MultiDiscrete([2, 3])}), 5)
    observation, _ = MaskFromEnv(inner).reset()
    assert observation.keys() == {"action_mask", "alarm", "cue"}
    assert observation["action_mask"].tolist() == [1, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (lambda: gymnasium.make("CartPole-v1"), "no action_masks"),
        (lambda: gymnasium.make("Pendulum-v1"), "need discrete actions"),
        (lambda: WithMethod({}), "4 flags.*gave 5"),
        (lambda: Alarm({"masked": True}), "already"),
    ],
)
def test_mistakes(env, message):
    with pytest.raises(ValueError, match=message):
        MaskFromEnv(env()).reset()


class StrictTaxi(MaskFromEnv):
    def __init__(self, config):
        super().__init__(gymnasium.make("Taxi-v3"))

    def step(self, action):
        assert self.unwrapped.action_mask(self.unwrapped.s)[action]
        return super().step(action)


@pytest.mark.parametrize("stack", STACKS)
def test_taxi_trains(build_algo, stack):
    result = build_algo(zoo.configure(base_config(stack, StrictTaxi), "zoo_masked")).train()
    assert result["num_env_steps_sampled_lifetime"] == 64


def test_skip_idle_reads_a_box_that_comes_as_a_list():
    env = gymnasium.make("CartPole-v1")
    as_lists = gymnasium.wrappers.TransformObservation(env, np.ndarray.tolist, None)
    first, second = (SkipIdle(x, {"above": 0.2}).reset(seed=0) for x in (env, as_lists))
    assert first[0].tolist() == second[0]
    assert first[1]["idle_steps"] == second[1]["idle_steps"] > 0


def test_skip_idle_leaves_a_named_tuple_as_it_is():
    hand = namedtuple("Hand", "total dealer ace")._make
    env = gymnasium.wrappers.TransformObservation(gymnasium.make("Blackjack-v1"), hand, None)
    assert SkipIdle(env, lambda seen: seen.total > 15, idle_action=1).reset(seed=0)[0].total > 15


def test_skip_idle_leaves_a_ragged_list_as_it_is():
    env, queues = gymnasium.make("CartPole-v1"), [[0], [1, 1]]
    space = Dict(cart=env.observation_space, queues=Sequence(Sequence(Discrete(2))))
    env = gymnasium.wrappers.TransformObservation(
        env, lambda cart: {"cart": cart, "queues": queues}, space
    )
    seen, _ = SkipIdle(env, {"key": "cart", "above": 0.2}).reset(seed=0)
    assert seen["queues"] == queues
    assert seen["cart"].max() > 0.2
