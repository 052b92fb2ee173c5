"""Trains one seed of a recipe as a user would, and scores its last policy."""

import tempfile
import time
from typing import Any, NamedTuple

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

import zoo
from zoo.training.recipes import RECIPES

EPISODES = 100
# On these, the episodes differ far more than the policies do.
_MORE_EPISODES = {RECIPES["tours"].env: 1000, RECIPES["intersection"].env: 200}
FIRST_SEED = 1_000_000  # Of those episodes, so that no run has trained on them.


class Outcome(NamedTuple):
    agent: Any
    minutes: float
    """Of processor time."""


def config_of(name: str, seed: int, **changes: Any) -> AlgorithmConfig:
    config = zoo.make_config(recipe=name, weights=RECIPES[name].starts_from, **changes)
    return config.debugging(seed=seed)


def train(config: AlgorithmConfig) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        agent = zoo.train(config, out=folder)
        return Outcome(agent, (time.process_time() - started) / 60)


def score(source: Any, env: Any) -> Any:
    episodes = _MORE_EPISODES.get(env, EPISODES)
    return zoo.evaluate(source, env, episodes, seed=FIRST_SEED)
