"""Trains one learner on one task, in this process."""

import time
from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import NamedTuple

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.ppo import PPOConfig

import zoo

from .tasks import STEPS, TASKS, Flattened, Recorded

POINTS = 20


class Point(NamedTuple):
    steps: int
    seconds: float
    """Of processor time, from the start of the run."""
    score: float
    """The mean return of the episodes that ended in the last tenth of the budget."""


def zoo_config(task: str, scale: float = 1.0, **options) -> AlgorithmConfig:
    memory = {"memory": "lstm"} if TASKS[task].needs_memory else {}
    env_config = {"task": task, "scale": scale}
    return zoo.make_config(Recorded, steps=STEPS, env_config=env_config, **memory | options)


def train_config(config: AlgorithmConfig, seed: int) -> None:
    algorithm = config.debugging(seed=seed).build_algo()
    while Recorded.steps < STEPS:
        algorithm.train()
    algorithm.stop()


def _zoo(task: str, seed: int, scale: float = 1.0) -> None:
    train_config(zoo_config(task, scale), seed)


def _stock(task: str, seed: int) -> None:
    config = PPOConfig().environment(Flattened, env_config={"task": task})
    # RLlib's two remote runners would take the same steps, in processes that are not timed.
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=2)
    if TASKS[task].needs_memory:
        config.rl_module(model_config={"use_lstm": True, "max_seq_len": 20})
    train_config(config, seed)


def _stable_baselines(task: str, seed: int) -> None:
    from sb3_contrib import MaskablePPO, RecurrentPPO
    from stable_baselines3 import PPO

    make = partial(MaskablePPO if TASKS[task].has_mask else PPO, "MlpPolicy")
    if TASKS[task].needs_memory:
        make = partial(RecurrentPPO, "MlpLstmPolicy")
    make(Flattened({"task": task}), seed=seed).learn(STEPS)


def _random(task: str, seed: int) -> None:
    env = Flattened({"task": task})
    env.action_space.seed(seed)
    env.reset(seed=seed)
    for _ in range(STEPS // 10):
        action = env.action_space.sample(env.action_masks())
        if any(env.step(action)[2:4]):
            env.reset()


ZOO, STOCK, SB3, RANDOM = "zoo", "stock RLlib", "Stable-Baselines3", "random"
SCALED = {"zoo, rewards × 1,000": 1e3, "zoo, rewards × 0.001": 1e-3}
LEARNERS: dict[str, Callable[[str, int], None]] = {
    ZOO: _zoo,
    SB3: _stable_baselines,
    STOCK: _stock,
    RANDOM: _random,
    **{name: partial(_zoo, scale=scale) for name, scale in SCALED.items()},
}


def curve_of(train: Callable[[], None]) -> list[Point]:
    """Run a learner, and score it at every twentieth of the budget."""
    Recorded.steps, Recorded.episodes, start = 0, [], time.process_time()
    train()
    points = []
    for end in range(STEPS // POINTS, min(Recorded.steps, STEPS) + 1, STEPS // POINTS):
        if latest := [x for x in Recorded.episodes if end - STEPS // 10 < x.steps <= end]:
            points.append(Point(end, latest[-1].seconds - start, fmean(x.score for x in latest)))
    return points
