"""The whole numbers that an entry may hold, where a model reads it as indices or flags."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from .parts import Part
from .presence import RowFlags

# The old stack's preprocessor rescales an entry of this shape, so its padding is no longer zeros.
_ATARI_RAM = (128,)


@dataclass(frozen=True, eq=False)
class Range:
    """The lowest and the highest value of each of a part's numbers."""

    part: Part
    lowest: NDArray[np.int64]
    highest: NDArray[np.int64]
    fault: str
    """What any other value is, as in "a value that is not in Discrete(5)"."""
    advice: str
    present: RowFlags | None = None
    """An absent row may hold anything."""

    @cached_property
    def holds_zero(self) -> bool:
        """Whether zero is in range. If not, only RLlib's padding may hold one."""
        return bool(((self.lowest <= 0) & (self.highest >= 0)).all())

    @cached_property
    def suits_any_batch(self) -> bool:
        """Whether a made-up batch keeps to it too: a sample of the space, or RLlib's padding."""
        space = self.part.space
        if self.part.is_categorical:
            return True
        if self.part.raw_shape == _ATARI_RAM:
            return False
        if not isinstance(space, spaces.Box):
            return True
        is_inside = (space.low >= self.lowest).all() and (space.high <= self.highest).all()
        return bool(is_inside) and not np.issubdtype(space.dtype, np.floating)

    def complaint(self, value: float, index: list[int]) -> str:
        place = f" at {index}" if index else ""
        return (
            f"The observation entry {self.part.name!r} holds {self.fault}: {value}{place}. "
            f"{self.advice}"
        )


def index_range(part: Part, present: RowFlags | None = None) -> Range:
    """Return the range of a part that is one-hot encoded or embedded."""
    lowest = part.starts.reshape(part.raw_shape)
    highest = part.lasts.reshape(part.raw_shape)
    advice = "Mend the environment, or declare a space that holds all of its values."
    return Range(part, lowest, highest, f"a value that is not in {part.space}", advice, present)


def flag_range(part: Part) -> Range:
    """Return the range of a part that flags rows, nodes, edges or actions."""
    advice = "Mend the environment, or remove any observation filter that changes this entry."
    return Range(part, np.array(0), np.array(1), "a flag that is neither 0 nor 1", advice)


def link_range(part: Part, nodes: int, present: RowFlags | None) -> Range:
    """Return the range of a list of edges: the nodes' numbers, and those that stand for no edge.

    Those are -1, any lower number in the space, and `nodes` if that is the space's upper bound.
    """
    assert isinstance(part.space, spaces.Box)
    lowest = min(max(part.space.low.min().item(), -(2**62)), -1)
    highest = nodes if part.space.high.max() == nodes else nodes - 1
    return Range(
        part,
        np.array(lowest, np.int64),
        np.array(highest),
        f"a link to none of the {nodes} nodes",
        "Number the nodes from 0, in the order of their rows, and pad the list with -1.",
        present,
    )
