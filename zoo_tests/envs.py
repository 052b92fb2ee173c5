"""Small environments, each of which needs one thing from a model."""

import copy
from functools import partial
from typing import ClassVar

import gymnasium
import numpy as np
import tree
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from zoo.spaces.parts import parts_of


class Noise(gymnasium.Env):
    """Random observations from any space. If `strict`, it raises on an illegal action.

    Episodes differ in length, end both ways, and end on an empty mask. `empty_at` is a step
    that gets an empty mask although the episode goes on.
    """

    def __init__(self, config):
        self.observation_space = copy.deepcopy(config["observation_space"])
        self.action_space = copy.deepcopy(config["action_space"])
        self.empty_at = config.get("empty_at")
        self.strict = config.get("strict", True)
        self.mask_parts = [p for p in parts_of(self.observation_space) if "action_mask" in p.path]
        self.counts = [n for part in parts_of(self.action_space) for n in part.counts]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.time, self.length = 0, self.np_random.integers(3, 14)
        return self.observe(), {}

    def step(self, action):
        if self.mask_parts and self.strict:
            parts = [part for part in parts_of(self.action_space) if part.is_categorical]
            chosen = np.concatenate([np.ravel(part.pick(action)) for part in parts])
            if not all(legal[index] for legal, index in zip(self.legal, chosen, strict=True)):
                raise AssertionError(f"illegal action {action}")
        self.time += 1
        over, odd = bool(self.time == self.length), bool(self.length % 2)
        return self.observe(), self.np_random.normal(), over and odd, over and not odd, {}

    def observe(self):
        observation = self.observation_space.sample()
        choice = self.draw_mask(observation) if self.mask_parts else 0
        for part in parts_of(self.observation_space):
            if part.path[-1:] == ("present",):  # A model that points needs a row to choose.
                part.pick(observation).flat[choice % part.size] = 1
        return observation

    def draw_mask(self, observation):
        """Return a legal value of the first choice."""
        self.legal = [np.zeros(count, bool) for count in self.counts]
        if self.time not in (self.length, self.empty_at):
            for legal in self.legal:
                legal[self.np_random.integers(len(legal), size=min(3, len(legal) - 1))] = True
        flags = np.concatenate(self.legal)
        for part in self.mask_parts:
            array = part.pick(observation)
            array.flat, flags = flags[: array.size], flags[array.size :]
        return self.legal[0].argmax()


def live_observation(space):
    """Always the same one. A mask that is merely sampled is now and then empty, and refused."""
    space.seed(0)
    observation = space.sample()
    for part in parts_of(space):
        if "action_mask" in part.path:
            part.pick(observation).fill(1)
    return observation


class Recorded(Noise):
    """Keeps each episode in `log`, as steps of (observation, previous reward, action)."""

    log: ClassVar[list] = []

    def reset(self, **kwargs):
        self.steps = []
        self.log.append(self.steps)
        self.last = super().reset(**kwargs)[0], 0.0
        return copy.deepcopy(self.last[0]), {}

    def step(self, action):
        self.steps.append((*self.last, copy.deepcopy(action)))
        result = super().step(action)
        self.last = copy.deepcopy(result[:2])
        return result


class Recall(gymnasium.Env):
    """Shows a cue, then blanks, and pays 1 for naming the cue at the end. Guessing earns 0.5."""

    observation_space = Discrete(3)
    action_space = Discrete(2)
    BLANK = 2

    def __init__(self, config=None):
        pass

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return self.cue, {}

    def step(self, action):
        self.time += 1
        over = self.time == 4
        return self.BLANK, float(over and action == self.cue), over, False, {}


class MaskedRecall(gymnasium.Wrapper):
    """`Recall` with a third action, which is never legal."""

    observation_space = Dict({"action_mask": MultiBinary(3), "view": Recall.observation_space})
    action_space = Discrete(3)
    cue = property(lambda self: self.env.cue)
    time = property(lambda self: self.env.time)

    def __init__(self, config=None):
        super().__init__(Recall())

    def reset(self, **kwargs):
        return self.with_mask(self.env.reset(**kwargs)[0]), {}

    def step(self, action):
        if action == 2:
            raise AssertionError("illegal action 2")
        view, *rest = self.env.step(action)
        return self.with_mask(view), *rest

    def with_mask(self, view):
        return {"action_mask": np.int8([1, 1, 0]), "view": view}


class Prices(gymnasium.Env):
    """Pays 1 for saying whether a huge price and a tiny reading are high. Guessing earns 0.25."""

    observation_space = Dict(
        {"action_mask": MultiBinary(5), "price": Box(0, 2e6, (1,)), "reading": Box(0, 1, (1,))}
    )
    action_space = Discrete(5)

    def __init__(self, config=None):
        self.length = (config or {}).get("length", 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        if action == 4:
            raise AssertionError("illegal action 4")
        self.time, reward = self.time + 1, float(action == self.best)
        return self.observe(), reward, self.time == self.length, False, {}

    def observe(self):
        is_high = self.np_random.integers(2, size=2)
        price, reading = 2 * is_high - 1 + self.np_random.normal(0, 0.2, 2)
        self.best = 2 * is_high[0] + is_high[1]
        return {
            "action_mask": np.int8([1, 1, 1, 1, 0]),
            "price": np.float32([1e6 + 100 * price]),
            "reading": np.float32([1e-3 + 1e-6 * reading]),
        }


class Quadrants(gymnasium.Env):
    """Pays 1 for naming the bright quadrant of a noisy image. Guessing earns 0.25."""

    observation_space = Box(0, 255, (12, 14, 3), np.uint8)
    action_space = Discrete(4)

    def __init__(self, config=None):
        pass

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.answer = int(self.np_random.integers(4))
        self.image = self.np_random.integers(64, size=(12, 14, 3), dtype=np.uint8)
        row, column = divmod(self.answer, 2)
        self.image[6 * row : 6 * row + 6, 7 * column : 7 * column + 7] += 190
        return self.image, {}

    def step(self, action):
        return self.image.copy(), float(action == self.answer), True, False, {}


class Highest(gymnasium.Env):
    """Pays 1 for the highest of three legal actions, and raises on an illegal one."""

    observation_space = Dict({"action_mask": MultiBinary(6), "hint": Box(0, 1, (6,))})
    action_space = Discrete(6)

    def __init__(self, config=None):
        pass

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.legal = self.np_random.permutation([1, 1, 1, 0, 0, 0]).astype(np.int8)
        self.observation = {"action_mask": self.legal, "hint": np.ones(6, np.float32)}
        return self.observation, {}

    def step(self, action):
        if not self.legal[action]:
            raise AssertionError(f"illegal action {action}")
        reward = float(action == np.flatnonzero(self.legal)[-1])
        return tree.map_structure(np.copy, self.observation), reward, True, False, {}


class Aim(gymnasium.Env):
    """Costs the distance between the action and three times the observation, plus 10."""

    observation_space, action_space = Box(-1, 1, (1,)), Box(6, 14, (1,))

    def __init__(self, config=None):
        pass

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.target, {}

    def step(self, action):
        return self.target, -float(abs(action - 3 * self.target - 10)[0]), True, False, {}


class Alarm(gymnasium.Env):
    """An alarm rings on some steps, and the cue beside it names the action that pays 1.

    It raises on any action but `idle` at other times, when its mask, if it has one, is empty.
    """

    def __init__(self, config):
        self.rate, self.idle = config.get("rate", 0.3), config.get("idle", 0)
        self.action_space = config.get("action_space", Discrete(4))
        entries = {"alarm": Box(0, 1, (1,)), "cue": Box(-1, 1, (2,))}
        self.observation_space = Dict(
            entries | ({"action_mask": MultiBinary(4)} if config.get("masked") else {})
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        if not self.rings:
            tree.map_structure(
                partial(np.testing.assert_allclose, atol=1e-6),
                tree.flatten(action),
                tree.flatten(self.idle),
            )
        elif "action_mask" in self.observation_space.spaces and action == 0:
            raise AssertionError("illegal action 0")
        reward = float(self.rings and np.array_equal(tree.flatten(action)[0], 1 + self.cue))
        self.time += 1
        return self.observe(), reward, self.time == 10, False, {}

    def observe(self):
        self.rings, self.cue = self.np_random.random() < self.rate, self.np_random.integers(2)
        observation = {
            "action_mask": np.int8([0, 1, 1, 1]) * np.int8(self.rings),
            "alarm": np.float32([self.rings]),
            "cue": np.eye(2, dtype=np.float32)[self.cue],
        }
        return {key: observation[key] for key in self.observation_space}


class Turns(MultiAgentEnv):
    """Agent "a" moves `wait` times in a row, then "b" once, for five rounds."""

    def __init__(self, config):
        super().__init__()
        self.agents = self.possible_agents = ["a", "b"]
        self.observation_spaces = dict.fromkeys(self.agents, Discrete(3))
        self.action_spaces = dict.fromkeys(self.agents, Discrete(2))
        self.order = (["a"] * config["wait"] + ["b"]) * 5

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return {"a": 0}, {}

    def step(self, actions):
        self.time += 1
        over = self.time == len(self.order)
        observations = dict.fromkeys(
            self.agents if over else [self.order[self.time]], self.time % 3
        )
        rewards = {agent: float(action) for agent, action in actions.items()}
        return observations, rewards, {"__all__": over}, {"__all__": False}, {}


gymnasium.register("Highest-v0", Highest)
