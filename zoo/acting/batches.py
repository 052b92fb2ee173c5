"""Reads what a user passes to an agent into batches of tensors, nested like their space."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

from ..spaces.padder import Padder
from ..spaces.parts import Part, Path, Space, nest, parts_of, path_name

Arrays = dict[Path, NDArray[Any]]

_PASS_IT_ALONE = "Pass the observation alone: env.reset() returns it in a pair with the info."


def zeros(space: Space, rows: int) -> Any:
    arrays = [np.zeros((rows, *part.raw_shape), _dtype(part)) for part in parts_of(space)]
    return as_tensors(space, arrays)


def as_tensors(space: Space, arrays: list[NDArray[Any]]) -> Any:
    return nest(space, map(torch.from_numpy, arrays))


def is_sequence(value: Any) -> bool:
    if isinstance(value, np.ndarray | Tensor):
        return value.ndim > 0 and not getattr(value.dtype, "names", None)
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def as_numbers(value: Any) -> NDArray[Any] | None:
    """Return the value as an array, or None unless it is a regular array of real numbers."""
    if isinstance(value, Tensor):  # NumPy has no bfloat16.
        return (value.double() if value.is_floating_point() else value).numpy(force=True)
    try:
        array = np.asarray(value)
    except (RuntimeError, TypeError, ValueError):  # It is ragged, or holds such tensors.
        array = None
    if array is not None and array.dtype.kind in "biuf":
        return array
    if isinstance(value, np.ndarray) and value.dtype == object:
        return as_numbers(value.tolist())
    try:
        if isinstance(value, Number):  # A Decimal or a Fraction, say.
            return np.array(float(value))  # type: ignore[arg-type]
        rows: list[Any] = [as_numbers(row) for row in value] if is_sequence(value) else [None]
        return None if any(row is None for row in rows) else np.stack(rows)
    except (OverflowError, TypeError, ValueError):
        return None


def cast(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Return a copy in this dtype, with no warning: its callers look for what did not fit."""
    with np.errstate(all="ignore"):
        return array.astype(dtype, order="C")


class _AmbiguityError(ValueError):
    pass


class Reader:
    """Reads a space's observations, where a Dict or a Tuple comes by entry or as whole rows.

    The parts at the `unread` paths may be missing, and may hold any numbers. The lists and
    graphs that the `padder` knows may come as the environment gives them.
    """

    def __init__(
        self, space: Space, unread: Collection[Path] = (), padder: Padder | None = None
    ) -> None:
        self._space, self._unread, self._padder = space, unread, padder
        self._parts = {part.path: part for part in parts_of(space)}
        self._needed = [path for path in self._parts if path not in unread]

    def __call__(self, given: Any) -> tuple[list[NDArray[Any]], bool]:
        """Read one observation, a list of them or a stacked batch into a new batch of each part.

        The flag says whether it was one.
        """
        if self._padder and self._padder.has_lone_entry and not _has_keys_of(given, self._space):
            given = {path_name(()): given}
        found = self._read(given, self._space, (), may_be_batch=True)
        rows = self._rows(*next(iter(found.items())))
        arrays = []
        for path, part in self._parts.items():
            array = found[path] if path in found else _filler(part)
            array = _in_own_dtype(part, array, path in self._unread)
            arrays.append(np.empty((1 if rows is None else rows, *part.raw_shape), array.dtype))
            arrays[-1][...] = array
        return arrays, rows is None

    def _read(self, value: Any, space: Space, path: Path, may_be_batch: bool) -> Arrays:
        if value is None:
            if not any(needed[: len(path)] == path for needed in self._needed):
                return {}
            raise ValueError(
                f"The input {path_name(path)!r}, a {space}, is missing, and the policy needs it."
            )
        if path in self._parts:
            return {path: self._numbers(value, self._parts[path], may_be_batch)}
        if self._padder and path in self._padder.outermost and not _has_keys_of(value, space):
            value = _padded(value, self._padder, path, may_be_batch)
        if not (may_be_batch and is_sequence(value) and len(value)):
            return self._by_entry(value, space, path, may_be_batch)
        if isinstance(space, spaces.Dict):
            if isinstance(value, tuple) and len(value) == 2 and not path:
                try:
                    return self._by_row(value, space, path)
                except ValueError as error:
                    raise ValueError(f"{error} {_PASS_IT_ALONE}") from None
            return self._by_row(value, space, path)
        return self._either_way(value, space, path)

    def _rows(self, path: Path, array: NDArray[Any]) -> int | None:
        """Return the number of batch rows in a part's array, or None for a single value."""
        return len(array) if array.ndim > len(self._parts[path].raw_shape) else None

    def _numbers(self, value: Any, part: Part, may_be_batch: bool) -> NDArray[Any]:
        array = as_numbers(value)
        if array is None:
            hint = f" {_PASS_IT_ALONE}" if isinstance(value, tuple | dict) else ""
            raise ValueError(
                f"Cannot read {part.name!r}, a {part.space}, from this {type(value).__name__}: it "
                f"is no regular array of real numbers.{hint}"
            )
        if part.raw_shape not in (array.shape, array.shape[may_be_batch:]):
            raise ValueError(
                f"The input {part.name!r} has the shape {list(array.shape)}, but its space "
                f"{part.space} calls for the shape {list(part.raw_shape)} in each observation."
            )
        return array

    def _by_entry(self, value: Any, space: Any, path: Path, may_be_batch: bool) -> Arrays:
        is_tuple = isinstance(space, spaces.Tuple)
        if is_sequence(value) and (not is_tuple or len(value) > len(space)):
            raise ValueError(
                f"Cannot read {path_name(path)!r}, a {space}, from this {type(value).__name__} "
                f"of length {len(value)}."
            )
        found: Arrays = {}
        for key, child in enumerate(space) if is_tuple else space.items():
            try:
                entry = value[key]
            except (LookupError, TypeError, ValueError):
                entry = None
            found |= self._read(entry, child, (*path, key), may_be_batch)
        rows = {key: self._rows(key, array) for key, array in found.items()}
        if len(set(rows.values())) > 1:
            listed = ", ".join(f"{path_name(key)!r} has {n or 'none'}" for key, n in rows.items())
            raise ValueError(f"The inputs differ in their number of batch rows: {listed}.")
        return found

    def _by_row(self, value: Any, space: Space, path: Path) -> Arrays:
        rows = [self._read(row, space, path, may_be_batch=False) for row in value]
        return {
            key: np.stack([row[key] for row in rows])
            for key in rows[0]
            if all(key in row for row in rows)
        }

    def _either_way(self, value: Any, space: Space, path: Path) -> Arrays:
        """Read a Tuple's entries or a batch of its rows, and raise if the value may be either."""
        is_tuple = isinstance(value, tuple)
        # In the two documented forms, Python's tuples stand for the space's and for nothing else.
        with suppress(ValueError):
            if _is_nested_like(value, space):
                return self._by_entry(value, space, path, may_be_batch=True)
            if not is_tuple and all(isinstance(row, tuple) for row in value):
                return self._by_row(value, space, path)
        by_entry = _attempt(self._by_entry, value, space, path, True)
        by_row = _attempt(self._by_row, value, space, path)
        if isinstance(by_entry, ValueError):
            if not isinstance(by_row, ValueError):
                return by_row
            # A list of arrays is likelier to be one observation than a batch.
            holds_rows = isinstance(value[0], tuple) or (isinstance(value[0], list) and not path)
            raise by_row if holds_rows and not is_tuple else by_entry
        if isinstance(by_row, ValueError) or _are_equal(by_entry, by_row):
            return by_entry
        raise _AmbiguityError(
            f"The input {path_name(path)!r} is ambiguous: this {type(value).__name__} may hold "
            f"the entries of {space}, each as a batch, or whole observations. Pass a tuple of "
            "arrays for the first, or a list of tuples for the second."
        )


def reader_for(space: Space, unread: Collection[Path] = ()) -> Reader:
    """Return a reader that also takes lists, graphs and texts as they were before `Pad`."""
    return Reader(space, unread, Padder(space, to_array=as_numbers))


def _attempt(read: Callable[..., Arrays], *arguments: Any) -> Arrays | ValueError:
    """Return what the function reads, or the error that says why it cannot."""
    try:
        return read(*arguments)
    except _AmbiguityError:
        raise
    except ValueError as error:
        return error


def _is_nested_like(value: Any, space: Space) -> bool:
    """Return whether the value has a tuple wherever the space has a Tuple, and nowhere else."""
    if not isinstance(space, spaces.Tuple):
        return not isinstance(value, tuple)
    return isinstance(value, tuple) and all(map(_is_nested_like, value, space.spaces))


def _has_keys_of(value: Any, space: Any) -> bool:
    """Return whether it is in the form of this Dict, or is a batch of such."""
    first = value[0] if is_sequence(value) and len(value) else value
    return isinstance(first, Mapping) and first.keys() <= space.keys()


def _padded(value: Any, padder: Padder, path: Path, may_be_batch: bool) -> Any:
    """Pad the value as one list or graph if it can be that, and else as a batch of them."""
    try:
        return padder.pad_entry(value, path)
    except ValueError as as_one:
        if not (may_be_batch and is_sequence(value) and len(value)) or hasattr(value, "nodes"):
            raise
        try:
            return [padder.pad_entry(row, path) for row in value]
        except ValueError as as_batch:
            raise ValueError(f"Read as one observation: {as_one} As a batch: {as_batch}") from None


def _are_equal(first: Arrays, second: Arrays) -> bool:
    return all(np.array_equal(first[key], second[key]) for key in first.keys() & second.keys())


def _dtype(part: Part) -> Any:
    # Whole numbers for a categorical part, since a model takes floats there for a one-hot vector.
    return np.dtype(np.int64) if part.is_categorical else part.space.dtype


def _filler(part: Part) -> NDArray[Any]:
    """Return a valid value for a part that nothing reads."""
    return part.starts.reshape(part.raw_shape) if part.is_categorical else np.zeros(part.raw_shape)


def _in_own_dtype(part: Part, array: NDArray[Any], is_unread: bool) -> NDArray[Any]:
    """Cast the values as an environment that keeps to its space would give them."""
    typed = array if array.dtype == _dtype(part) else cast(array, _dtype(part))
    if part.is_categorical:
        lowest = _filler(part)
        fits = (
            (typed == array)
            & (typed >= lowest)
            & (typed < lowest + part.counts.reshape(lowest.shape))
        )
        if not (is_unread or fits.all()):
            raise ValueError(f"The input {part.name!r} holds a value that is not in {part.space}.")
        return np.where(fits, typed, lowest)
    # Some environments declare whole numbers, and give fractions all the same.
    is_right = typed is array or typed.dtype.kind == "f" or (typed == array).all()
    return typed if is_right else cast(array, np.float32)
