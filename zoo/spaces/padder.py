"""Writes lists, graphs and texts into the arrays of a padded space."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from .errors import ZooError
from .padding import (
    EDGE_LINKS,
    EDGE_PRESENT,
    EDGES,
    NODES,
    PRESENT,
    ROWS,
    is_padded_graph,
    is_padded_list,
)
from .parts import Part, Path, Space, nest, parts_of, path_name, walk
from .text import WORD_BITS, WORD_HASHES, is_padded_text, word_hashes

Arrays = dict[Path, NDArray[Any]]
# The row of each list or graph that an entry lies in, from the outermost.
Place = tuple[int, ...]


class Padder:
    """Pads an observation's lists and graphs, given only the padded space, as a checkpoint is.

    `stacked` has the path of each padded entry, and whether its rows come as one array for each
    part. Without it, the entries are known by their keys, and the stacking by the value's types.
    """

    def __init__(
        self,
        space: Space,
        stacked: Mapping[Path, bool | None] | None = None,
        to_array: Callable[[Any], NDArray[Any] | None] = np.asarray,
    ) -> None:
        self._spaces: dict[Path, Any] = dict(walk(space))
        if stacked is None:
            stacked = {path: None for path, child in walk(space) if _is_padded(child)}
        self._stacked, self._to_array = stacked, to_array
        self.outermost = {
            path: {part.path: _blank(part) for part in parts_of(self._spaces[path], path)}
            for path in stacked
            if not any(path[:depth] in stacked for depth in range(len(path)))
        }
        """Those that lie in no other, each with its arrays when it is empty."""
        key = path_name(())
        self.has_lone_entry = (key,) in stacked and len(self._spaces[()]) == 1
        """Whether it may be of an observation that is itself a list or a graph."""

    def pad(self, value: Any, path: Path = ()) -> Any:
        """Return the observation with its lists and graphs padded, and the rest as it was."""
        if path in self.outermost:
            return self.pad_entry(value, path)
        space = self._spaces[path]
        if isinstance(space, spaces.Dict):
            return {key: self.pad(value[key], (*path, key)) for key in space}
        if isinstance(space, spaces.Tuple):
            return tuple(self.pad(value[index], (*path, index)) for index in range(len(space)))
        return value

    def pad_entry(self, value: Any, path: Path) -> Any:
        arrays = {key: blank.copy() for key, blank in self.outermost[path].items()}
        self._write_entry(arrays, path, (), value)
        return nest(self._spaces[path], arrays.values())

    def _write_entry(self, arrays: Arrays, path: Path, place: Place, value: Any) -> None:
        if WORD_HASHES in self._spaces[path].spaces:
            _write_text(arrays[*path, WORD_HASHES][place], path_name(path), value)
        elif NODES in self._spaces[path].spaces:
            self._write_graph(arrays, path, place, value)
        else:
            stacked = self._stacked[path]
            if stacked is None:
                stacked = self._looks_stacked((*path, ROWS), value)
            self._write_table(arrays, (*path, ROWS), PRESENT, place, value, stacked)

    def _write_graph(self, arrays: Arrays, path: Path, place: Place, graph: Any) -> None:
        name = path_name(path)
        if not all(hasattr(graph, field) for field in (NODES, EDGES, EDGE_LINKS)):
            raise ZooError(
                f"The entry {name!r} is a graph, and takes a gymnasium.spaces.GraphInstance, not "
                f"this {type(graph).__name__}."
            )
        links, edges = (() if x is None else x for x in (graph.edge_links, graph.edges))
        nodes = self._write_table(arrays, (*path, NODES), PRESENT, place, graph.nodes, True)
        count = self._write_table(arrays, (*path, EDGE_LINKS), EDGE_PRESENT, place, links, True)
        ends = arrays[*path, EDGE_LINKS][place][:count]
        if (missing := ends[(ends < 0) | (ends >= nodes)]).size:
            raise ZooError(
                f"The graph {name!r} has {nodes} nodes, but a link names node {missing[0]}. "
                "Number the nodes from 0, in the order of their rows."
            )
        if (*path, EDGES) not in self._spaces:
            if len(edges):
                raise ZooError(
                    f"The graph {name!r} has edge features, but its space has none. Give the "
                    "Graph an edge_space, or pass edges=None."
                )
        elif count != self._write_table(arrays, (*path, EDGES), EDGE_PRESENT, place, edges, True):
            raise ZooError(
                f"The graph {name!r} has {count} edge_links and {len(edges)} edges. Give one row "
                "of features for each link."
            )

    def _write_table(
        self, arrays: Arrays, path: Path, flags_key: str, place: Place, rows: Any, stacked: bool
    ) -> int:
        """Write the rows and their flags, and return their number."""
        entry = path[:-1]
        try:
            columns = self._columns(path, rows, stacked)
            counts = {len(column) for column in columns.values()}
        except (LookupError, TypeError) as error:
            raise ZooError(
                f"Cannot read the rows of {path_name(entry)!r} from this {type(rows).__name__} "
                f"({error!r}). Give them as their space describes."
            ) from None
        if len(counts) != 1:
            lengths = {path_name(key): len(column) for key, column in columns.items()}
            raise ZooError(
                f"The parts of {path_name(entry)!r} must have one number of rows, not {lengths}."
            )
        [count], flags = counts, arrays[*entry, flags_key][place]
        if count > len(flags):
            option = "rows" if flags_key == PRESENT else "edges"
            enough = {path_name(entry): count}
            raise ZooError(
                f"The entry {path_name(entry)!r} has {count} {option}, and its limit is "
                f"{len(flags)}. Raise the limit, with Pad(env, {option}={enough}) or more, and "
                "build the model for that space."
            )
        if not count:
            return 0
        flags[:count] = 1
        for key, column in columns.items():
            if key in self._stacked:
                for row, value in enumerate(column):
                    self._write_entry(arrays, key, (*place, row), value)
            else:
                self._write_column(arrays[key][place][:count], key, column)
        return count

    def _columns(self, path: Path, rows: Any, stacked: bool) -> dict[Path, Any]:
        """Return the values of all rows, for each array and each inner list or graph of a row."""
        space = self._spaces[path]
        if path in self._stacked or not isinstance(space, spaces.Dict | spaces.Tuple):
            return {path: rows}
        is_tuple = isinstance(space, spaces.Tuple)
        if is_tuple and any(len(row) != len(space) for row in ([rows] if stacked else rows)):
            raise TypeError(f"a row has {len(space)} parts")
        columns: dict[Path, Any] = {}
        for key in range(len(space)) if is_tuple else space:
            column = rows[key] if stacked else [row[key] for row in rows]
            columns |= self._columns((*path, key), column, stacked)
        return columns

    def _write_column(self, target: NDArray[Any], path: Path, column: Any) -> None:
        try:
            array = self._to_array(column)
        except ValueError:  # It is ragged.
            array = None
        if array is None or array.dtype.kind not in "biuf" or array.shape != target.shape:
            shape = target.shape[1:]
            misfits = (row for row in column if np.array(row, object).shape != shape)
            raise ZooError(
                f"Each row of {path_name(path)!r} must be numbers of the shape "
                f"{list(shape)}, and one is {next(misfits, next(iter(column)))!r}."
            )
        with np.errstate(all="ignore"):
            target[...] = array
        if target.dtype.kind != "f" and array.dtype != target.dtype and (target != array).any():
            raise ZooError(
                f"{path_name(path)!r} holds {array[target != array][0]}, which does not fit the "
                f"dtype of its space, {target.dtype}."
            )

    def _looks_stacked(self, path: Path, value: Any) -> bool:
        """Return whether it is laid out like one row, with an array in place of each part."""
        space = self._spaces[path]
        if isinstance(space, spaces.Dict):
            return isinstance(value, Mapping)
        if not isinstance(space, spaces.Tuple):
            return not isinstance(value, tuple | list)
        if not isinstance(value, tuple) or len(value) != len(space):
            return False
        fixed = [index for index in range(len(space)) if (*path, index) not in self._stacked]
        return bool(fixed) and all(self._looks_stacked((*path, i), value[i]) for i in fixed)


def _write_text(target: NDArray[Any], name: str, text: Any) -> None:
    if not isinstance(text, str):
        raise ZooError(f"The entry {name!r} is a text, and takes a string, not {text!r:.80}.")
    flags = word_hashes(text)
    if len(flags) > len(target):
        count = len(flags) // WORD_BITS
        raise ZooError(
            f"The entry {name!r} has {count} words, and its limit is {len(target) // WORD_BITS}. "
            f"Raise the limit, with Pad(env, words={ {name: count} }) or more, and build the model "
            "for that space."
        )
    target[: len(flags)] = flags


def _is_padded(space: Space) -> bool:
    if not isinstance(space, spaces.Dict):
        return False
    has_keys = is_padded_list(set(space)) or is_padded_graph(set(space))
    return is_padded_text(space) or (has_keys and isinstance(space[PRESENT], spaces.MultiBinary))


def _blank(part: Part) -> NDArray[Any]:
    """Return the padding of a part: zeros, or for a categorical part its lowest values."""
    if part.is_categorical:
        return part.starts.reshape(part.raw_shape).astype(part.space.dtype)
    return np.zeros(part.raw_shape, part.space.dtype)
