"""Trains each of a task's models with PPO, and scores it on unseen problems beside the rules."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any

import gymnasium
import numpy as np
import tree
from ray.rllib.algorithms.ppo import PPOConfig

import zoo

from . import stock

FIRST_UNSEEN_SEED = 1_000_000  # RLlib seeds its environments with small numbers.

Player = Callable[[list[Any]], Sequence[int]]
"""An action for each of several observations."""
Rule = Callable[[Any, np.random.Generator], int]
"""An action for one observation."""

_PPO = {
    "num_env_runners": 0,
    "num_envs_per_env_runner": 32,
    "train_batch_size": 2048,
    "minibatch_size": 256,
    "num_epochs": 3,
    "lambda_": 0.8,
    "use_kl_loss": False,
    "clip_param": 0.2,
    "grad_clip": 0.5,
    "vf_clip_param": float("inf"),
    "vf_loss_coeff": 0.5,
    "disable_env_checking": True,  # The check ignores masks.
}


@dataclass(frozen=True)
class Model:
    name: str
    options: dict[str, Any] = field(default_factory=dict)
    label: str = ""
    env: type | None = None
    """In place of the task's."""


FLAT = Model("zoo_fc", {"fcnet_activation": "relu", "normalize_observations": True})
STOCK = Model("stock", label="stock RLlib")


def final_scores(envs: list[gymnasium.Env], player: Player) -> list[float]:
    """Plays an episode in each, side by side. The last step's info holds its score."""
    running = {env: env.reset(seed=FIRST_UNSEEN_SEED + i)[0] for i, env in enumerate(envs)}
    scores = {}
    while running:
        for env, action in zip(list(running), player(list(running.values())), strict=True):
            running[env], _, terminated, truncated, info = env.step(action)
            if terminated or truncated:
                scores[env] = float(info["score"])
                del running[env]
    return [scores[env] for env in envs]


@dataclass(frozen=True)
class Exam:
    label: str
    problems: int
    make_env: Callable[[int], Any] | None = None
    """By the problem's number. None for the environment of training."""
    play: Callable[[list[Any], Player], list[float]] = final_scores
    is_larger: bool = False
    """Than the problems of training, so that only a model that points can take it."""

    def envs(self, training_env: type) -> list[Any]:
        return [self.make_env(i) if self.make_env else training_env() for i in range(self.problems)]


@dataclass(frozen=True)
class Task:
    name: str
    env: type
    models: Sequence[Model]
    rules: dict[str, Rule]
    exams: Sequence[Exam]
    steps: int
    settings: dict[str, Any]
    """Of PPO, for all of the task's models."""


def random_legal(observation: Any, random: np.random.Generator) -> int:
    return random.choice(np.flatnonzero(observation["action_mask"]))


def falling(rate: float, steps: int) -> list[list[float]]:
    """A learning rate that ends at a tenth of its start."""
    return [[0, rate], [steps, rate / 10]]


def table(task: Task, seed: int) -> Iterator[str]:
    """The task's results, as the lines of a table."""
    yield _row(f"`{task.name}`", *(exam.label for exam in task.exams), "minutes of training")
    yield _row(*["---"] * (len(task.exams) + 2))
    for model in task.models:
        yield from model_rows(task, model, seed)
    yield from rule_rows(task)


def model_rows(task: Task, model: Model, seed: int) -> Iterator[str]:
    env = model.env or task.env
    config = PPOConfig().environment(env).debugging(seed=seed)
    config.update_from_dict(_PPO | task.settings)
    if model is STOCK:
        algorithm = stock.configure(config).build_algo()
    else:
        # The settings were chosen, and the figures measured, with the values in the reward's units.
        zoo.configure(config, model.name, normalize_values=False, **model.options)
        algorithm = config.build_algo()
    untrained = [_examine(algorithm, model, exam, env) for exam in task.exams]
    started = time.process_time()
    while algorithm.train()["num_env_steps_sampled_lifetime"] < task.steps:
        pass
    minutes = (time.process_time() - started) / 60
    trained = [_examine(algorithm, model, exam, env) for exam in task.exams]
    algorithm.stop()
    label = model.label or f"`{model.name}`"
    yield _row(label, *trained, f"{minutes:.1f}")
    yield _row(f"{label}, untrained", *untrained, "")


def rule_rows(task: Task) -> Iterator[str]:
    for label, rule in task.rules.items():
        scores = (exam.play(exam.envs(task.env), _following(rule)) for exam in task.exams)
        yield _row(label, *map(_mean_and_error, scores), "")


def _examine(algorithm: Any, model: Model, exam: Exam, training_env: type) -> str:
    if exam.is_larger and "points_to" not in model.options:
        return "does not fit"
    envs = [stock.flattened(env) if model is STOCK else env for env in exam.envs(training_env)]
    agent = zoo.load(_resized(algorithm, model, envs[0]) if exam.is_larger else algorithm)
    return _mean_and_error(exam.play(envs, lambda observations: agent.act(_stack(observations))))


def _resized(algorithm: Any, model: Model, env: gymnasium.Env) -> Any:
    module = zoo.build(model.name, env.observation_space, env.action_space, **model.options)
    zoo.transfer(algorithm, module)
    return module


def _following(rule: Rule) -> Player:
    random = np.random.default_rng(0)
    return lambda observations: [rule(observation, random) for observation in observations]


def _stack(observations: list[Any]) -> Any:
    return tree.map_structure(lambda *parts: np.stack(parts), *observations)


def _mean_and_error(scores: list[float]) -> str:
    mean, error = fmean(scores), stdev(scores) / len(scores) ** 0.5
    if set(scores) <= {0, 1}:
        return f"{mean:.1%} ± {100 * error:.1f}"
    decimals = 2 if abs(mean) < 100 else 0
    return f"{mean:.{decimals}f} ± {error:.{decimals}f}"


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"
