"""Spaces as JSON."""

import math
from inspect import signature
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from ...spaces.parts import Space
from .budget import Budget

# A box has two bounds and two flags for each number, and a choice a place in some tables.
_BYTES_AN_ELEMENT = 18
# The gymnasium of an older Ray has only int64.
_DISCRETE_HAS_DTYPES = "dtype" in signature(spaces.Discrete).parameters


def describe(space: Space) -> dict[str, Any]:
    match space:
        case spaces.Dict():
            return {"Dict": [[key, describe(child)] for key, child in space.items()]}
        case spaces.Tuple():
            return {"Tuple": [describe(child) for child in space]}
        case spaces.Box():
            return {"Box": [space.shape, _name(space), _short(space.low), _short(space.high)]}
        case spaces.Discrete():
            dtype = [] if space.dtype == np.int64 else [_name(space)]
            return {"Discrete": [int(space.n), int(space.start), *dtype]}
        case spaces.MultiDiscrete():
            counts, starts = _short(space.nvec), _short(space.start)
            return {"MultiDiscrete": [space.shape, _name(space), counts, starts]}
        case spaces.MultiBinary():
            return {"MultiBinary": np.asarray(space.n).tolist()}
    raise ValueError(f"A policy file cannot hold the space {space}.")


def rebuild(described: Any, budget: Budget) -> Space:
    def spend(elements: Any) -> None:
        budget.spend(_BYTES_AN_ELEMENT * abs(int(elements)))

    match described:
        case {"Dict": [*entries]}:
            return spaces.Dict([(key, rebuild(child, budget)) for key, child in entries])
        case {"Tuple": [*children]}:
            return spaces.Tuple(rebuild(child, budget) for child in children)
        case {"Box": [[*shape], str(dtype), low, high]}:
            spend(math.prod(map(int, shape)))
            low, high = (np.full(shape, bound, _dtype(dtype)) for bound in (low, high))
            return spaces.Box(low, high, dtype=_dtype(dtype))
        case {"Discrete": [int(count), int(start), str(dtype)]} if _DISCRETE_HAS_DTYPES:
            spend(count)
            return spaces.Discrete(count, start=start, dtype=_dtype(dtype))
        case {"Discrete": [int(count), int(start), *_]}:
            spend(count)
            return spaces.Discrete(count, start=start)
        case {"MultiDiscrete": [[*shape], str(dtype), counts, starts]}:
            spend(math.prod(map(int, shape)))
            counts, starts = (np.full(shape, x, _dtype(dtype)) for x in (counts, starts))
            spend(counts.max(initial=0))
            return spaces.MultiDiscrete(counts, _dtype(dtype), start=starts)
        case {"MultiBinary": int() | [*_] as shape}:
            spend(math.prod(map(int, np.ravel(shape))))
            return spaces.MultiBinary(shape)
    raise ValueError(f"{described!r:.80} describes no space.")


def _name(space: Space) -> str:
    return np.dtype(space.dtype).name


def _dtype(name: str) -> Any:
    if np.dtype(name).kind not in "biuf":
        raise ValueError(f"{name!r} is no type of real numbers.")
    return np.dtype(name).type


def _short(array: NDArray[Any]) -> Any:
    """Return an array as a list, or as one number if all are the same."""
    values = np.unique(array)
    return values.item() if values.size == 1 else array.tolist()
