"""Finds the flags that say which of a part's numbers lie in rows that exist."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from .padding import EDGE_LINKS, EDGE_PRESENT, EDGES, PRESENT, is_padded_graph, is_padded_list
from .parts import Part
from .tables import Table


@dataclass(frozen=True, eq=False)
class RowFlags:
    """The flags of another part's rows."""

    part: Part
    places: NDArray[np.int64]
    """For each number of that other part, in its raw shape: the index of its row's flag."""


def row_flags(flags: Part, part: Part, grid: Sequence[int], first_axis: int = 0) -> RowFlags:
    """Pair a part with the flags of its rows, which lie along `grid` from `first_axis` on."""
    after = len(part.raw_shape) - first_axis - len(grid)
    places = np.arange(flags.raw_size).reshape(*[1] * first_axis, *grid, *[1] * after)
    return RowFlags(flags, np.broadcast_to(places, part.raw_shape).copy())


def flags_in_tables(part: Part, tables: Iterable[Table]) -> RowFlags | None:
    """Return the flags of the table that holds this part, if it has any."""
    for table in tables:
        if table.present and part.name in [column.name for column in table.parts]:
            return row_flags(table.present, part, table.grid, table.first_axis)
    return None


def flags_from_pad(part: Part, parts: Iterable[Part]) -> RowFlags | None:
    """Return the flags of the innermost list or graph from `Pad` that holds this part."""
    by_path = {other.path: other for other in parts}
    for depth in reversed(range(1, len(part.path))):
        entry, key = part.path[:depth], part.path[depth]
        keys = {path[depth] for path in by_path if path[:depth] == entry}
        if key in (PRESENT, EDGE_PRESENT) or not (is_padded_list(keys) or is_padded_graph(keys)):
            continue
        flags = by_path.get((*entry, EDGE_PRESENT if key in (EDGES, EDGE_LINKS) else PRESENT))
        is_flags = flags is not None and isinstance(flags.space, spaces.MultiBinary)
        if flags and is_flags and part.raw_shape[: len(flags.raw_shape)] == flags.raw_shape:
            return row_flags(flags, part, flags.raw_shape)
    return None
