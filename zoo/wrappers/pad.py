"""Gives the lists, graphs and texts of an observation a fixed size."""

import logging
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs

from ..spaces.padder import Padder
from ..spaces.padding import (
    EDGE_LINKS,
    EDGE_PRESENT,
    EDGES,
    NODES,
    PRESENT,
    ROWS,
    is_repeated,
    needs_padding,
)
from ..spaces.parts import Path, Space, path_name
from ..spaces.text import WORD_BITS, WORD_HASHES, is_text
from ..suggestions import suggest
from .games import ByAgent, kind_of, spaces_by_agent, with_view

logger = logging.getLogger(__name__)

Limit = int | Mapping[str, int]

_ROWS, _EDGES, _WORDS = 32, 128, 64


class _AlsoForGames:
    """A game must stay of its own kind. This is a base so that Pad's signature is its own."""

    def __new__(cls, env: Any = None, *limits: Any, **named: Any) -> Any:
        if cls is Pad and kind_of(env):
            return with_view(env, _Padding(spaces_by_agent(env), *limits, **named))
        return super().__new__(cls)


class Pad(_AlsoForGames, gymnasium.ObservationWrapper[Any, Any, Any], RecordConstructorArgs):
    """Gives each Sequence, Repeated, Graph and Text entry a fixed size.

    Flags say which rows are present, and a text becomes a hash of each word. To exceed a limit is
    an error. An observation that is itself such a space goes under the key "observation".

    Args:
        env: An environment, or a game of several agents, which keeps its kind.
        rows: The most items of a list or nodes of a graph, as a number or a dict by entry.
        edges: The most edges of a graph, as a number or a dict by entry.
        words: The most words and punctuation marks of a text, as a number or a dict by entry.
    """

    def __init__(
        self, env: Any, rows: Limit = _ROWS, edges: Limit = _EDGES, words: Limit = _WORDS
    ) -> None:
        if kind_of(env):
            raise TypeError("A subclass of Pad serves one agent. For a game, call Pad(game).")
        RecordConstructorArgs.__init__(self, rows=rows, edges=edges, words=words)
        gymnasium.ObservationWrapper.__init__(self, env)
        self._padding = _Padding({None: env.observation_space}, rows, edges, words)
        self.observation_space = self._padding.spaces[None]

    def observation(self, observation: Any) -> Any:
        return self._padding.pad(None, observation)


class _Padding:
    """Pads the observations of each agent of a game, or of the one agent `None`."""

    def __init__(
        self,
        own_spaces: dict[Any, Space],
        rows: Limit = _ROWS,
        edges: Limit = _EDGES,
        words: Limit = _WORDS,
    ) -> None:
        limits = (
            _Limits("rows", rows, _ROWS),
            _Limits("edges", edges, _EDGES),
            _Limits("words", words, _WORDS),
        )
        self._is_bare = {agent: needs_padding(space) for agent, space in own_spaces.items()}
        self._padders: dict[Any, Padder] = {}
        self.spaces: dict[Any, Space] = {}
        for agent, space in own_spaces.items():
            layout = _Layout(*limits)
            whole = spaces.Dict(observation=space) if self._is_bare[agent] else space
            self.spaces[agent] = layout.padded(whole, (), ())
            self._padders[agent] = Padder(self.spaces[agent], layout.stacked)
        for limit in limits:
            limit.require_known_names()
        if not any(padder.outermost for padder in self._padders.values()):
            logger.warning(
                "The observation has no Sequence, Repeated, Graph or Text: leave out Pad."
            )

    def __call__(self, observations: ByAgent) -> ByAgent:
        return {agent: self.pad(agent, observation) for agent, observation in observations.items()}

    def pad(self, agent: Any, observation: Any) -> Any:
        whole = {"observation": observation} if self._is_bare[agent] else observation
        return self._padders[agent].pad(whole)


class _Limits:
    def __init__(self, option: str, given: Limit, default: int) -> None:
        self._option, self._entries = option, set[str]()
        self._named, self._rest = (given, default) if isinstance(given, Mapping) else ({}, given)
        for limit in (self._rest, *self._named.values()):
            if isinstance(limit, bool) or not isinstance(limit, Integral) or int(limit) < 1:
                raise ValueError(
                    f"{option} must be a whole number from 1 up, or a dict of them by entry, not "
                    f"{given!r}."
                )

    def of(self, path: Path, space: Any) -> int:
        self._entries.add(name := path_name(path))
        # Rows past a Repeated's max_len could never be present.
        unnamed = min(self._rest, space.max_len) if is_repeated(space) else self._rest
        return int(self._named.get(name, unnamed))

    def require_known_names(self) -> None:
        for name in self._named:
            if name not in self._entries:
                hint = suggest(name, sorted(self._entries)) if self._entries else "There is none."
                raise ValueError(
                    f"{self._option} names {name!r}, which is no entry with {self._option} to "
                    f"pad. {hint}"
                )


class _Layout:
    """Makes a padded space, and notes which of its entries `Padder` has to fill."""

    def __init__(self, rows: _Limits, edges: _Limits, words: _Limits) -> None:
        self._rows, self._edges, self._words = rows, edges, words
        self.stacked: dict[Path, bool] = {}

    def padded(self, space: Any, path: Path, axes: tuple[int, ...]) -> Space:
        """Return the padded form of a space. `axes` has the limit of each list that it lies in."""

        def inner(key: Any, child: Space, *more: int) -> Space:
            return self.padded(child, (*path, key), (*axes, *more))

        if isinstance(space, spaces.Dict):
            return spaces.Dict({key: inner(key, child) for key, child in space.items()})
        if isinstance(space, spaces.Tuple):
            return spaces.Tuple(inner(index, child) for index, child in enumerate(space))
        if not needs_padding(space):
            return _stack(space, path, axes) if axes else space
        if is_text(space):
            self.stacked[path], flags = False, self._words.of(path, space) * WORD_BITS
            return spaces.Dict({WORD_HASHES: inner(WORD_HASHES, spaces.MultiBinary(flags))})
        rows, self.stacked[path] = self._rows.of(path, space), getattr(space, "stack", False)
        entries = {PRESENT: inner(PRESENT, spaces.MultiBinary(rows))}
        if isinstance(space, spaces.Graph):
            edges = self._edges.of(path, space)
            entries[NODES] = inner(NODES, space.node_space, rows)
            entries[EDGE_LINKS] = inner(EDGE_LINKS, spaces.Box(0, rows - 1, (2,), np.int64), edges)
            entries[EDGE_PRESENT] = inner(EDGE_PRESENT, spaces.MultiBinary(edges))
            if space.edge_space is not None:
                entries[EDGES] = inner(EDGES, space.edge_space, edges)
        else:
            item = space.child_space if is_repeated(space) else space.feature_space
            entries[ROWS] = inner(ROWS, item, rows)
        return spaces.Dict(entries)


def _stack(space: Any, path: Path, axes: tuple[int, ...]) -> Space:
    def tile(values: Any) -> Any:
        return np.broadcast_to(values, (*axes, *space.shape)).astype(space.dtype, order="C")

    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiBinary((*axes, *space.shape))
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        return spaces.MultiDiscrete(tile(counts), start=tile(space.start))
    if isinstance(space, spaces.Box):  # Its bounds take in the zeros of absent rows.
        low, high = tile(np.minimum(space.low, 0)), tile(np.maximum(space.high, 0))
        return spaces.Box(low, high, dtype=low.dtype.type)
    raise ValueError(
        f"The entry {path_name(path)!r} is a {type(space).__name__} space, of which Pad cannot "
        "make rows. Encode it as a Box first, with gymnasium.wrappers.TransformObservation."
    )
