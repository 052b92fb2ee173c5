"""Reads numbers out of whatever holds them."""

from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from torch import Tensor


def is_sequence(value: Any) -> bool:
    if isinstance(value, np.ndarray | Tensor):
        return value.ndim > 0 and not getattr(value.dtype, "names", None)
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def as_numbers(value: Any) -> NDArray[Any] | None:
    """None unless the value is a regular array of real numbers."""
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
    """A copy. Its callers look for values that did not fit, so NumPy need not warn of them."""
    with np.errstate(all="ignore"):
        return array.astype(dtype, order="C")
