"""A fleet of drones, each of which has to stay over its own target in a wind."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, MultiDiscrete

MOVES = 0.15 * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]], np.float32)
STRONGEST_WIND, REACH, LENGTH = 0.06, 0.15, 20


class Drones(gymnasium.Env):
    """A row is a drone's offset from its target. One reward serves all: the share within reach."""

    def __init__(self, drones: int = 5) -> None:
        self.observation_space = Dict(
            drones=Box(-np.inf, np.inf, (drones, 2)),
            wind=Box(-STRONGEST_WIND, STRONGEST_WIND, (2,)),
        )
        self.action_space = MultiDiscrete([len(MOVES)] * drones)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.offsets = self.np_random.uniform(-0.5, 0.5, self.observation_space["drones"].shape)
        self.wind, self.time = self.np_random.uniform(-STRONGEST_WIND, STRONGEST_WIND, 2), 0
        return self.observe(), {}

    def step(self, action):
        self.offsets, self.time = self.offsets + MOVES[action] + self.wind, self.time + 1
        share = np.mean(np.linalg.norm(self.offsets, axis=1) < REACH)
        return self.observe(), share / LENGTH, False, self.time == LENGTH, {}

    def observe(self):
        return {"drones": np.float32(self.offsets), "wind": np.float32(self.wind)}


def towards_the_target(observation, env):
    """Each drone takes the move that would bring it nearest if there were no wind."""
    return np.linalg.norm(observation["drones"][:, None] + MOVES, axis=-1).argmin(axis=1)
