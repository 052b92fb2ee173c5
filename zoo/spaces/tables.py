"""How parts of an observation are read as a table of like things: rows, nodes, edges or cells."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from gymnasium import spaces

from .padding import PRESENT, is_padded_graph, is_padded_list
from .parts import Part, path_name


@dataclass(frozen=True)
class Table:
    """Parts that list like things, with one token for each place along `axes` common axes."""

    entry: str
    parts: tuple[Part, ...]
    present: Part | None = None
    """Flags the tokens that exist."""
    axes: int = 1
    first_axis: int = 0
    """Of those. It is 1 for a board with its channels first."""
    holds_links: bool = False
    """If so, its numbers say what is joined to what, and are never normalised."""

    def __post_init__(self) -> None:
        for part in self.parts:
            counts = part.counts.reshape(self.count, -1) if self._fits(part) else None
            if counts is None or (counts != counts[:1]).any():
                shapes = {part.name: list(part.raw_shape) for part in self.parts}
                raise ValueError(
                    f"The entry {self.entry!r} is no table: each of its arrays needs the same "
                    f"kind of row for each thing, but their shapes are {shapes}. Move "
                    f"{part.name!r} to an entry of its own, or give it such rows."
                )
        flags = self.present
        if flags and (
            flags.raw_size != self.count or (flags.counts != 2).any() or flags.starts.any()
        ):
            raise ValueError(
                f"{flags.name!r} is {flags.space}, but must flag each of the {self.count} rows of "
                f"{self.entry!r}. Declare it as MultiBinary({self.count})."
            )

    @cached_property
    def grid(self) -> tuple[int, ...]:
        return self._grid_of(self.parts[0])

    @cached_property
    def count(self) -> int:
        return math.prod(self.grid)

    @cached_property
    def size(self) -> int:
        """The numbers in one token."""
        return sum(map(self.size_in, self.parts))

    @property
    def reads(self) -> list[Part]:
        return [*self.parts, *filter(None, [self.present])]

    def size_in(self, part: Part) -> int:
        return (int(part.counts.sum()) if part.is_categorical else part.size) // self.count

    def token_shape(self, part: Part) -> tuple[int, ...]:
        """Return the part's shape, with 1 for the axes that the tokens lie along."""
        shape, first = part.shape, self.first_axis
        return *shape[:first], *[1] * self.axes, *shape[first + self.axes :]

    def _grid_of(self, part: Part) -> tuple[int, ...]:
        return part.raw_shape[self.first_axis : self.first_axis + self.axes]

    def _fits(self, part: Part) -> bool:
        return len(self.grid) == self.axes and self._grid_of(part) == self.grid and self.count > 0


def tables_in(layers: Iterable[object]) -> list[Table]:
    """Return the tables that these layers hold as attributes, each once."""
    held = (value for layer in layers for value in vars(layer).values())
    return [*{x.entry: x for x in held if isinstance(x, Table)}.values()]


def padded_entries(parts: Iterable[Part]) -> dict[str, str]:
    """Return the outermost entries that `Pad` made, each as "set" or "graph"."""
    parts, kinds = [*parts], {}
    for flags in parts:
        *path, key = flags.path or [None]
        if key == PRESENT and isinstance(flags.space, spaces.MultiBinary) and len(flags.shape) == 1:
            keys = {x.path[len(path)] for x in parts if [*x.path[: len(path)]] == path}
            if path and (is_padded_list(keys) or is_padded_graph(keys)):
                kinds[path_name(tuple(path))] = "set" if is_padded_list(keys) else "graph"
    return kinds
