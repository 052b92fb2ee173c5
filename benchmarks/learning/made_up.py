"""Small tasks of our own, each of which calls for one model."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

LAG = 24


class CueRecall(gymnasium.Env):
    """Shows 25 random symbols, and pays 1 for naming the first at the last. Guessing earns 0.5."""

    observation_space = Box(0, 1, (3,))
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.symbols, self.time = self.np_random.integers(2, size=LAG + 2), 0
        return self.observe(), {}

    def step(self, action):
        is_asked, self.time = self.time == LAG, self.time + 1
        return self.observe(), float(is_asked and action == self.symbols[0]), is_asked, False, {}

    def observe(self):
        symbol = self.symbols[self.time]
        return np.float32([symbol, 1 - symbol, self.time == LAG])


class Overloads(gymnasium.Env):
    """On one step in twenty, one of eight lines overloads, and relieving that line pays 1.

    Action 0 does nothing, and any other needless action costs 0.1. The best play earns 10.
    """

    observation_space = Box(0, 1, (8,))
    action_space = Discrete(9)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        reward = 1.0 if action and self.loads[action - 1] == 1 else -0.1 * bool(action)
        return self.observe(), reward, False, False, {}

    def observe(self):
        self.loads = self.np_random.uniform(0, 0.8, 8).astype(np.float32)
        if self.np_random.random() < 0.05:
            self.loads[self.np_random.integers(8)] = 1
        return self.loads


class Sorting(gymnasium.Env):
    """A parcel belongs in one of four bins, by two facts. Guessing earns 0.25.

    One is whether the bar on its label lies or stands, anywhere in a noisy picture. The other is
    whether its price, which is near a million, is above that.
    """

    observation_space = Dict(camera=Box(0, 255, (24, 24, 1), np.uint8), price=Box(0, 2e6, (1,)))
    action_space = Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        camera = self.np_random.integers(100, size=(24, 24, 1), dtype=np.uint8)
        stands, (top, left) = self.np_random.integers(2), self.np_random.integers(17, size=2)
        height, width = (8, 2) if stands else (2, 8)
        camera[top : top + height, left : left + width] = 255
        price = self.np_random.normal(1e6, 1e4, 1).astype(np.float32)
        self.bin = 2 * stands + (price[0] > 1e6)
        self.observation = {"camera": camera, "price": price}
        return self.observation, {}

    def step(self, action):
        return self.observation, float(action == self.bin), True, False, {}


gymnasium.register("CueRecall-v0", CueRecall)
gymnasium.register("Overloads-v0", Overloads, max_episode_steps=200)
gymnasium.register("Sorting-v0", Sorting)
