"""A task that only a long memory solves."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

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


gymnasium.register("CueRecall-v0", CueRecall)
