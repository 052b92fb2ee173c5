"""Puts an environment's action mask into its observation."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs

from ..spaces.actions import ActionLayout
from ..spaces.masks import DEFAULT_MASK_KEY
from .skip_idle import Info, Step


class MaskFromEnv(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Puts the mask from an `action_masks()` method, or else from `info[key]`, in the observation.

    A Dict observation gains the entry "action_mask". Any other goes beside it, as "observation".
    """

    def __init__(self, env: gymnasium.Env[Any, Any], key: str = DEFAULT_MASK_KEY) -> None:
        RecordConstructorArgs.__init__(self, key=key)
        super().__init__(env)
        self._key = key
        self._size = sum(ActionLayout(env.action_space).choice_sizes)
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
