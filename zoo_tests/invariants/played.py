"""A short run of each registered model: its checkpoint, and how RLlib played it."""

from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tree
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple

import zoo
from zoo_tests.cases import flags
from zoo_tests.envs import Recorded
from zoo_tests.helpers import STACKS, model_cases, small, with_filter
from zoo_tests.runs import config_for, greedy_episodes, remembering, train_and_save

NESTED = (
    Dict(
        {
            "action_mask": flags(3),
            "image": Box(0, 3, (5, 5, 3), np.uint8),
            "pair": Tuple([Box(0, 3, (2,)), Box(0, 3, (2,), np.float64)]),
            "phase": Discrete(3),
            "secret": Dict({"kind": MultiDiscrete([2, 3], start=[4, 4]), "x": Box(0, 3, (2,))}),
        }
    ),
    Tuple([Discrete(3), Box(-0.1, 0.1, (2,), np.float64)]),
)
FILTERED = Box(90, 110, (5, 5, 3)), Box(np.float32([-2, 0]), np.float32([2, 0.001]))
GATE = {"gate": {"key": "phase", "above": 0}, "idle_action": (0, [0.1, 0])}


class Whole(Recorded):
    """Its values are small whole numbers, which every number type can hold."""

    def observe(self):
        return tree.map_structure(np.round, super().observe())

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.last = self.last[0], float(round(reward))
        return observation, self.last[1], *rest


class Played(NamedTuple):
    folder: Path
    episodes: list


SETUPS = [*model_cases(STACKS, ["nested"]), *product(["zoo_fc", "zoo_lstm"], STACKS, ["filtered"])]


def config_of(name, stack, kind, **more):
    options = small(name) | remembering(name)
    config = config_for(stack, NESTED if kind == "nested" else FILTERED).environment(Whole)
    if kind == "nested":
        options |= {"critic_keys": ["secret"]} | (GATE if "gate" in options else {})
    else:
        with_filter(config).environment(normalize_actions=False, clip_actions=True)
    return zoo.configure(config.training(num_epochs=1), name, **options, **more)


def play(config, folder):
    algorithm = config.build_algo()
    try:
        train_and_save(algorithm, folder)
        return Played(folder, greedy_episodes(algorithm))
    finally:
        algorithm.stop()


_played = {}


def played(setup, tmp_path_factory):
    """It needs Ray. Each setup is played once, and no test may change the result."""
    if setup not in _played:
        _played[setup] = play(config_of(*setup), tmp_path_factory.mktemp("played"))
    return _played[setup]


def assert_replays(agent, episodes, convert=lambda value: value, convert_reward=float):
    for episode in episodes:
        agent.reset()
        for observation, reward, action in episode:
            ours = agent.act(convert(observation), reward=convert_reward(reward))
            assert ours in agent.action_space
            assert_same(ours, action)


def assert_same(ours, theirs):
    for one, other in zip(tree.flatten(ours), tree.flatten(theirs), strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-7)
