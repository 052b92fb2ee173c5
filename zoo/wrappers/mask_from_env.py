"""Puts an environment's action mask into its observation."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs

from ..spaces.errors import ZooError
from ..spaces.masks import DEFAULT_MASK_KEY
from ..spaces.parts import Space, nest, parts_of
from .env_masks import MaskReader
from .games import ByAgent, InfoView, action_space_of, kind_of, spaces_by_agent, with_view
from .skip_idle import Info, Step


class _AlsoForGames:
    """A game must stay of its own kind. As a base, this leaves MaskFromEnv its own signature."""

    def __new__(cls, env: Any = None, *arguments: Any, **keywords: Any) -> Any:
        if cls is MaskFromEnv and kind_of(env):
            return with_view(env, _MasksFromInfos(env, *arguments, **keywords))
        return super().__new__(cls)


class MaskFromEnv(_AlsoForGames, gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Puts the mask from an `action_masks()` method, or else from `info[key]`, in the observation.

    The mask may be flat, or in any form that the action space's `sample(mask)` takes. A Dict
    observation gains the entry "action_mask". Any other goes beside it, as "observation".

    Args:
        env: An environment, or a game of PettingZoo's or RLlib's. A game keeps its kind, and has
            each agent's mask in that agent's info.
        key: Where the info has the mask.
    """

    def __init__(self, env: Any, key: str = DEFAULT_MASK_KEY) -> None:
        if kind_of(env):
            raise TypeError(
                "A subclass of MaskFromEnv serves one agent. For a game, call MaskFromEnv(game)."
            )
        RecordConstructorArgs.__init__(self, key=key)
        gymnasium.Wrapper.__init__(self, env)
        self._key = key
        self.observation_space = self._masking.space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._with_mask(observation, info, is_over=False), info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        observation = self._with_mask(observation, info, terminated or truncated)
        return observation, reward, terminated, truncated, info

    @cached_property
    def _masking(self) -> "_Masking":
        return _Masking(self.env.observation_space, self.env.action_space)

    def _with_mask(self, observation: Any, info: Info, is_over: bool) -> dict[str, Any]:
        if self.env.has_wrapper_attr("action_masks"):
            source = self.env.get_wrapper_attr("action_masks")
            return self._masking.add(observation, source() if callable(source) else source)
        if self._key in info:
            return self._masking.add(observation, info[self._key])
        if is_over:
            return self._masking.add_empty(observation)
        raise ZooError(
            f"The environment has no action_masks() method, and its info has no "
            f"{self._key!r}, only {list(info)}. Pass the right key=."
        )


class _Masking:
    """Adds a mask to one agent's observations."""

    def __init__(self, observations: Space, actions: Space) -> None:
        self._read = MaskReader(actions)
        if not self._read.size:
            raise ZooError(f"Masks need discrete actions, and these are {actions}.")
        self._is_dict = isinstance(observations, spaces.Dict)
        entries = self._entries(observations)
        if DEFAULT_MASK_KEY in entries:
            raise ZooError("The observation has an action_mask already: leave out MaskFromEnv.")
        self._mask_space = self._read.space()
        self._ends = np.cumsum([part.raw_size for part in parts_of(self._mask_space)])[:-1]
        self.space = spaces.Dict(sorted((entries | {DEFAULT_MASK_KEY: self._mask_space}).items()))

    def add(self, observation: Any, mask: Any) -> dict[str, Any]:
        return self._with_flags(observation, self._read(mask))

    def add_empty(self, observation: Any) -> dict[str, Any]:
        return self._with_flags(observation, np.zeros(self._read.size, np.int8))

    def _with_flags(self, observation: Any, flags: Any) -> dict[str, Any]:
        if self._ends.size:
            flags = nest(self._mask_space, np.split(flags, self._ends))
        return self._entries(observation) | {DEFAULT_MASK_KEY: flags}

    def _entries(self, value: Any) -> dict[str, Any]:
        return dict(value) if self._is_dict else {"observation": value}


class _MasksFromInfos(InfoView):
    """Adds a mask for each agent of a game that has discrete actions."""

    def __init__(self, game: Any, key: str = DEFAULT_MASK_KEY) -> None:
        self._key, self.spaces = key, spaces_by_agent(game)
        actions = {agent: action_space_of(game, agent) for agent in self.spaces}
        self._maskings = {
            agent: _Masking(self.spaces[agent], action)
            for agent, action in actions.items()
            if MaskReader(action).size
        }
        if not self._maskings:
            raise ZooError(f"Masks need discrete actions, and these are {actions}.")
        self.spaces |= {agent: masking.space for agent, masking in self._maskings.items()}

    def __call__(self, observations: ByAgent, infos: ByAgent, idle: Collection[Any]) -> ByAgent:
        return {
            agent: self._with_mask(agent, observation, infos.get(agent) or {}, agent in idle)
            for agent, observation in observations.items()
        }

    def _with_mask(self, agent: Any, observation: Any, info: Info, is_idle: bool) -> Any:
        if (masking := self._maskings.get(agent)) is None:
            return observation
        if self._key in info:
            return masking.add(observation, info[self._key])
        if is_idle:
            return masking.add_empty(observation)
        raise ZooError(
            f"The agent {agent!r} has to act, and its info has no {self._key!r}, only "
            f"{list(info)}. Pass the right key=."
        )
