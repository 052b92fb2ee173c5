"""Gymnasium wrappers that fit an environment to the zoo's models."""

from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs

from .networks.gating import needs_decision
from .spaces.actions import Actions
from .spaces.gates import Gate, GateSpec, idle_action_in
from .spaces.masks import DEFAULT_MASK_KEY

__all__ = ["MaskFromEnv", "SkipIdle"]

Info = dict[str, Any]
Step = tuple[Any, SupportsFloat, bool, bool, Info]

_MOST_IDLE_EPISODES = 1000


class SkipIdle(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Takes the idle action itself while the gate is shut, so the agent sees only decisions.

    A step's reward is the sum over the steps that it spans, discounted by `gamma`. The info has
    their number as "idle_steps". After `reset` it also has their reward, as "idle_reward".
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        gate: GateSpec,
        idle_action: Any = None,
        gamma: float = 1.0,
    ) -> None:
        RecordConstructorArgs.__init__(self, gate=gate, idle_action=idle_action, gamma=gamma)
        super().__init__(env)
        if not 0 <= gamma <= 1:
            raise ValueError(f"gamma must be between 0 and 1, not {gamma!r}.")
        self._gate = Gate(gate, env.observation_space)
        self._idle_action = idle_action_in(env.action_space, idle_action)
        self._gamma = gamma

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """An episode that needs no decision at all is played out, and the next one starts."""
        for _ in range(_MOST_IDLE_EPISODES):
            observation, info = self.env.reset(seed=seed, options=options)
            observation, reward, *ends, info = self._skip((observation, 0, False, False, info), 1)
            if not any(ends):
                return observation, info | {"idle_reward": reward}
            seed = None
        raise ValueError(
            f"The gate stayed shut through {_MOST_IDLE_EPISODES} whole episodes. Check its key "
            "and its threshold."
        )

    def step(self, action: Any) -> Step:
        return self._skip(self.env.step(action), self._gamma)

    def _skip(self, step: Step, discount: float) -> Step:
        observation, reward, terminated, truncated, info = step
        total, count = float(reward), 0
        while not (terminated or truncated or needs_decision(self._gate, observation)):
            observation, reward, terminated, truncated, info = self.env.step(self._idle_action)
            total += discount * self._gamma**count * float(reward)
            count += 1
        return observation, total, terminated, truncated, info | {"idle_steps": count}


class MaskFromEnv(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Puts the mask from an `action_masks()` method, or else from `info[key]`, in the observation.

    A Dict observation gains the entry "action_mask". Any other goes beside it, as "observation".
    """

    def __init__(self, env: gymnasium.Env[Any, Any], key: str = DEFAULT_MASK_KEY) -> None:
        RecordConstructorArgs.__init__(self, key=key)
        super().__init__(env)
        self._key = key
        self._size = sum(Actions(env.action_space).choice_sizes)
        if not self._size:
            raise ValueError(f"Masks need discrete actions, and these are {env.action_space}.")
        space = env.observation_space
        self._is_dict = isinstance(space, spaces.Dict)
        entries = dict(space.spaces) if isinstance(space, spaces.Dict) else {"observation": space}
        if DEFAULT_MASK_KEY in entries:
            raise ValueError("The observation has an action_mask already: leave out MaskFromEnv.")
        entries[DEFAULT_MASK_KEY] = spaces.Box(0, 1, (self._size,), np.int8)
        self.observation_space = spaces.Dict(sorted(entries.items()))

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._with_mask(observation, info, is_over=False), info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        observation = self._with_mask(observation, info, terminated or truncated)
        return observation, reward, terminated, truncated, info

    def _with_mask(self, observation: Any, info: Info, is_over: bool) -> dict[str, Any]:
        if self.env.has_wrapper_attr("action_masks"):
            source = self.env.get_wrapper_attr("action_masks")
            mask = source() if callable(source) else source
        elif self._key in info or is_over:
            mask = info.get(self._key, np.zeros(self._size))
        else:
            raise ValueError(
                f"The environment has no action_masks() method, and its info has no "
                f"{self._key!r}, only {list(info)}. Pass the right key=."
            )
        flags = (
            np.hstack([np.ravel(x) for x in mask])
            if isinstance(mask, list | tuple)
            else np.ravel(mask)
        )
        if flags.size != self._size or not np.isin(flags, (0, 1)).all():
            raise ValueError(
                f"The actions {self.action_space} need a mask of {self._size} flags, each 0 or 1. "
                f"The environment gave {flags.size}: {flags}."
            )
        entries = observation if self._is_dict else {"observation": observation}
        return {**entries, DEFAULT_MASK_KEY: flags.astype(np.int8)}
