"""Reads an action mask in any of the forms that gymnasium's `space.sample(mask)` takes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from ..spaces.errors import ZooError
from ..spaces.flat_actions import flat_part, period_of
from ..spaces.parts import Part, Space, parts_of, unsorted_keys

Flags = NDArray[np.int8]


def choice_sizes(part: Part) -> list[int]:
    """Return the number of values of each choice in a part of an action.

    A bit is a choice of two, and a whole number in a Box is one among its values.
    """
    is_array = isinstance(part.space, spaces.MultiBinary | spaces.Box)
    return (flat_part(part) if is_array else part).counts.tolist()


class MaskReader:
    """Turns a mask into one flag for each value of each choice, with a Dict's keys sorted."""

    def __init__(self, actions: Space) -> None:
        self._actions = actions
        self.sizes = [size for part in parts_of(actions) for size in choice_sizes(part)]
        self.size = sum(self.sizes)
        self._children: dict[Any, MaskReader] = {}
        if isinstance(actions, spaces.Dict):
            self._children = {key: MaskReader(actions[key]) for key in sorted(actions.keys())}
        elif isinstance(actions, spaces.Tuple):
            self._children = dict(enumerate(map(MaskReader, actions)))
        self._masked = {key: child for key, child in self._children.items() if child.size}
        # Flat flags would not show whether they are in the keys' own order, or in RLlib's.
        masked_parts = [part for part in parts_of(actions) if choice_sizes(part)]
        self._needs_keys = len(masked_parts) > 1 and bool(unsorted_keys(actions))

    def __call__(self, mask: Any) -> Flags:
        """Flatten a mask. None allows everything, for the whole action or for a part of it."""
        if mask is None:
            return np.ones(self.size, np.int8)
        if isinstance(mask, Mapping):
            return self._by_key(mask)
        is_by_part = _holds_masks(mask) and len(mask) == len(self._children)
        if is_by_part and isinstance(self._actions, spaces.Tuple):
            return self._by_key(dict(enumerate(mask)))
        return self._flat(mask)

    def space(self) -> Space:
        """Return the space of the mask in an observation: flat, unless that would be ambiguous."""
        return self._nested_space() if self._needs_keys else self._flat_space()

    def _flat_space(self) -> Space:
        return spaces.Box(0, 1, (self.size,), np.int8)

    def _nested_space(self) -> Space:
        if not self._children:
            return self._flat_space()
        children = {key: child._nested_space() for key, child in self._masked.items()}
        # A Tuple that has lost a Box keeps its indices, as the keys of a Dict.
        is_whole_tuple = isinstance(self._actions, spaces.Tuple) and self._masked == self._children
        return spaces.Tuple(children.values()) if is_whole_tuple else spaces.Dict(children)

    def _by_key(self, mask: Mapping[Any, Any]) -> Flags:
        if not self._masked.keys() <= mask.keys() <= self._children.keys():
            wanted = f"the keys {list(self._masked)}" if self._children else "no keys"
            raise ZooError(
                f"The actions {self._actions} need a mask with {wanted}. The environment's has "
                f"{list(mask)}."
            )
        flags = [child(mask[key]) for key, child in self._masked.items()]
        return np.concatenate(flags) if flags else np.zeros(0, np.int8)

    def _flat(self, mask: Any) -> Flags:
        if self._needs_keys:
            raise ZooError(
                f"The mask has no keys, and those of the actions {self._actions} are not in sorted "
                "order, so its order is ambiguous. Give a dict with a mask for each key."
            )
        rows = _rows_of(mask)
        if len(rows) == len(self.sizes):
            pairs = zip(rows, self.sizes, strict=True)
            rows = [np.ones(size) if row is None else row for row, size in pairs]
            if len(rows) > 1 and (given := [np.size(row) for row in rows]) != self.sizes:
                raise ZooError(
                    f"The actions {self._actions} need masks of {self.sizes} flags. The "
                    f"environment gave {given}."
                )
        flags = np.concatenate([np.ravel(row) for row in rows])
        is_binary = isinstance(self._actions, spaces.MultiBinary)
        if is_binary and 2 * flags.size == self.size and np.isin(flags, (0, 1, 2)).all():
            # In gymnasium, 0 and 1 fix a bit's value, and 2 leaves it free.
            flags = np.stack([flags != 1, flags != 0], axis=-1).ravel()
        elif flags.size == self.size and len(self.sizes) > 1 and not self._is_in_order(mask, rows):
            raise ZooError(
                f"The mask has the shape {[list(np.shape(row)) for row in rows][:4]}, which does "
                f"not follow the actions {self._actions}. List the choices in the action's own "
                "order, each with all its flags, as in the shape (units, flags of one unit)."
            )
        if flags.size != self.size or not ((flags == 0) | (flags == 1)).all():
            raise ZooError(
                f"The actions {self._actions} need a mask of {self.size} flags, each 0 or 1, also "
                f"for any unit that is absent. The environment gave {flags.size}: {flags}."
            )
        return flags.astype(np.int8)

    def _is_in_order(self, mask: Any, rows: list[Any]) -> bool:
        """Return whether a mask of the right size can be read choice by choice, by its axes."""
        shapes = [np.shape(row) or (1,) for row in rows]
        if len(shapes) == 1 and max(shapes[0]) == self.size:
            return True
        lengths = np.repeat([x[-1] for x in shapes], [math.prod(x[:-1]) for x in shapes])
        if not np.isin(lengths.cumsum(), np.cumsum(self.sizes)).all():
            return False
        if len(shape := self._actions.shape or ()) > 1:
            return len(mask) in np.cumprod(shape)
        # With the flags first, a row of cells may still be as long as some whole choices.
        one_unit = sum(self.sizes[: period_of(self.sizes)])
        return len(mask) != one_unit or lengths[0] <= one_unit


def _holds_masks(mask: Any) -> bool:
    """Return whether it is a sequence of masks, and not of flags."""
    is_sequence = isinstance(mask, list | tuple) or getattr(mask, "dtype", None) == np.dtype(object)
    if not (is_sequence and len(mask)):
        return False
    first = mask[0]
    return first is None or isinstance(first, Mapping | list | tuple) or np.ndim(first) > 0


def _rows_of(mask: Any) -> list[Any]:
    return [row for item in mask for row in _rows_of(item)] if _holds_masks(mask) else [mask]
