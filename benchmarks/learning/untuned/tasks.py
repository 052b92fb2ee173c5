"""The tasks, and a wrapper that scores every library's episodes in the same way."""

import time
from typing import NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.wrappers import DtypeObservation, FlattenObservation, TransformObservation

STEPS = 100_000


class Task(NamedTuple):
    env: str
    has_mask: bool = False
    needs_memory: bool = False
    first_seed: int = 10
    """Of the zoo's runs. No default was chosen on this task's seeds from here to 99."""


TASKS = {
    "Pendulum": Task("Pendulum-v1", first_seed=5),
    "LunarLander": Task("LunarLander-v3"),
    "BipedalWalker": Task("BipedalWalker-v3", first_seed=5),
    "Hopper": Task("Hopper-v5", first_seed=5),
    "HalfCheetah": Task("HalfCheetah-v5", first_seed=5),
    "Breakout": Task("MinAtar/Breakout-v0"),
    "DoorKey": Task("minigrid:MiniGrid-DoorKey-5x5-v0"),
    "Unlock": Task("minigrid:MiniGrid-Unlock-v0"),
    "Taxi": Task("Taxi-v3", has_mask=True),
    "PositionOnlyCartPole": Task("popgym:popgym-PositionOnlyCartPoleEasy-v0", needs_memory=True),
}


class Episode(NamedTuple):
    steps: int
    """Those of all environments, when it ended."""
    seconds: float
    score: float


class Recorded(gymnasium.Wrapper):
    """Notes each episode's return in the class, since the libraries copy whatever they are given.

    The learner gets the rewards times `scale`. The record has them as they were.
    """

    steps = 0
    episodes: list[Episode] = []  # noqa: RUF012

    def __init__(self, task: str, scale: float = 1.0) -> None:
        name = TASKS[task].env
        if name.startswith("MinAtar") and name not in gymnasium.registry:
            from minatar.gym import register_envs

            register_envs()
        super().__init__(gymnasium.make(name))
        self._scale, self._score = scale, 0.0

    def reset(self, **kwargs):
        self._score = 0.0
        return super().reset(**kwargs)

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        Recorded.steps += 1
        self._score += float(reward)
        if terminated or truncated:
            Recorded.episodes.append(Episode(Recorded.steps, time.process_time(), self._score))
        return observation, reward * self._scale, terminated, truncated, info


class Flattened(gymnasium.Wrapper):
    """Gives one vector of floats, which is the least that both peers' default networks can read."""

    def __init__(self, config) -> None:
        env = Recorded(config["task"])
        if isinstance(env.observation_space, Dict):  # MiniGrid's, less its mission and compass.
            env = TransformObservation(env, lambda x: x["image"], env.observation_space["image"])
        space = env.observation_space
        if not (isinstance(space, Box) and len(space.shape) == 1):
            env = DtypeObservation(FlattenObservation(env), np.float32)
        super().__init__(env)
        self._mask = None

    def reset(self, **kwargs):
        observation, info = super().reset(**kwargs)
        self._mask = info.get("action_mask")
        return observation, info

    def step(self, action):
        *step, info = super().step(action)
        self._mask = info.get("action_mask")
        return *step, info

    def action_masks(self):
        """MaskablePPO asks for this."""
        return self._mask
