"""Shows each agent of a game the whole of it, for a critic to read."""

import copy
import logging
from typing import Any

import numpy as np
from gymnasium import spaces

from ..spaces.errors import ZooError
from ..spaces.parts import Space, observation_parts
from .games import IN_TURNS, ByAgent, game_in, kind_of, spaces_by_agent, with_view

logger = logging.getLogger(__name__)

STATE = "state"


def CentralState(env: Any) -> Any:
    """Wrap a game, PettingZoo's or RLlib's, so that each agent also observes "state".

    That is the game's `state()` if it has a `state_space`, and else all agents' observations in
    one vector. A Dict observation gains the entry. Any other goes beside it, as "observation".
    """
    if not kind_of(env):
        raise TypeError(
            "CentralState takes a PettingZoo game or an RLlib MultiAgentEnv, and got "
            f"{env!r}. For one agent, add the entry with gymnasium.wrappers.TransformObservation."
        )
    return with_view(env, _WithState(game_in(env), spaces_by_agent(env)))


class _WithState:
    def __init__(self, game: Any, own_spaces: dict[Any, Space]) -> None:
        self._own_spaces = own_spaces
        self._state = _GamesOwn(game) if _has_state(game) else _Joined(game, own_spaces)
        self.spaces: dict[Any, Space] = {}
        for agent, space in own_spaces.items():
            entries = self._entries(agent, space)
            if STATE in entries:
                raise ZooError(
                    f"The observation of {agent!r} has an entry {STATE!r} already. Rename it, or "
                    "leave out CentralState if it holds the whole game."
                )
            self.spaces[agent] = spaces.Dict(sorted((entries | {STATE: self._state.space}).items()))

    def __call__(self, observations: ByAgent) -> ByAgent:
        state = {STATE: self._state(observations)}
        return {
            agent: self._entries(agent, observation) | state
            for agent, observation in observations.items()
        }

    def _entries(self, agent: Any, value: Any) -> dict[str, Any]:
        is_dict = isinstance(self._own_spaces[agent], spaces.Dict)
        return dict(value) if is_dict else {"observation": value}


class _GamesOwn:
    def __init__(self, game: Any) -> None:
        self._game, self.space = game, game.state_space

    def __call__(self, observations: ByAgent) -> Any:
        # A copy, since the game may change it in place while RLlib keeps it.
        if not isinstance(self.space, spaces.Box):
            return copy.deepcopy(self._game.state())
        state = np.array(self._game.state(), self.space.dtype)
        if state.shape != self.space.shape:
            raise ZooError(
                f"The game's state() has the shape {list(state.shape)}, but its state_space is "
                f"{self.space}. Make them agree."
            )
        return state


class _Joined:
    """Joins all observations into one vector, with zeros for an agent that has none."""

    def __init__(self, game: Any, own_spaces: dict[Any, Space]) -> None:
        for space in own_spaces.values():
            observation_parts(space)  # It refuses what has no fixed size.
        self._own_spaces = own_spaces
        boxes: list[Any] = [spaces.flatten_space(space) for space in own_spaces.values()]
        self._zeros = [np.zeros(box.shape, np.float32) for box in boxes]
        with np.errstate(over="ignore"):
            low = np.concatenate([box.low for box in boxes], dtype=np.float32)
            high = np.concatenate([box.high for box in boxes], dtype=np.float32)
        self.space = spaces.Box(np.minimum(low, 0), np.maximum(high, 0))
        # Such a game can tell what its waiting agents see, unless a wrapper has changed that.
        can_be_asked = kind_of(game) == IN_TURNS and all(
            game.observation_space(agent) == space for agent, space in own_spaces.items()
        )
        self._in_turns = game if can_be_asked else None

    def __call__(self, observations: ByAgent) -> Any:
        if (game := self._in_turns) is not None:
            waiting = (agent for agent in game.agents if agent not in observations)
            observations = observations | {agent: game.observe(agent) for agent in waiting}
        vectors: list[Any] = [
            zeros
            if (observation := observations.get(agent)) is None
            else spaces.flatten(space, observation)
            for (agent, space), zeros in zip(self._own_spaces.items(), self._zeros, strict=True)
        ]
        return np.concatenate(vectors, dtype=np.float32)


def _has_state(game: Any) -> bool:
    has_space = isinstance(getattr(game, "state_space", None), spaces.Space)
    if has_space and callable(getattr(game, "state", None)):
        return True
    # Every PettingZoo game inherits a state() that only raises.
    method = getattr(game.unwrapped, "state", None)
    if has_space or (callable(method) and method.__module__ != "pettingzoo.utils.env"):
        logger.warning(
            "The game has only one of state() and state_space, so CentralState joins the agents' "
            "observations. Give it both to have its own state used."
        )
    return False
