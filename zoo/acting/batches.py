"""Batches of tensors, nested like their space."""

from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space

from ..spaces.parts import Part, Space, parts_of


def zeros(space: Space, rows: int) -> Any:
    arrays = [np.zeros((rows, *part.raw_shape), part.space.dtype) for part in parts_of(space)]
    return _nest(space, arrays)


def read_observations(given: Any, space: Space) -> tuple[Any, bool]:
    """One observation, a list of them or a stacked batch, as a batch. And whether it was one."""
    parts = parts_of(space)
    if parts[0].path and isinstance(given, list):
        arrays = [np.array([_pick(part, row) for row in given]) for part in parts]
    else:
        arrays = [_pick(part, given) for part in parts]
    leading = arrays[0].shape[: max(arrays[0].ndim - len(parts[0].raw_shape), 0)][:1]
    for part, array in zip(parts, arrays, strict=True):
        if array.shape != (*leading, *part.raw_shape) or array.dtype.kind not in "biuf":
            raise ValueError(
                f"The input {part.name!r} is {array.dtype} of shape {list(array.shape)}, but its "
                f"space {part.space} calls for numbers of shape {[*leading, *part.raw_shape]}."
            )
        _require_known_values(part, array)
    return _nest(space, arrays if leading else [array[None] for array in arrays]), not leading


def _pick(part: Part, observation: Any) -> np.ndarray:
    try:
        return np.asarray(part.pick(observation))
    except (LookupError, TypeError, ValueError):
        raise ValueError(
            f"Cannot read {part.name!r}, a {part.space}, from this {type(observation).__name__}. "
            "Pass the observation alone: env.reset() returns it in a pair with the info."
        ) from None


def _require_known_values(part: Part, array: np.ndarray) -> None:
    if part.is_categorical:
        offsets = array.reshape(-1, part.raw_size) - part.starts
        is_valid = ((offsets >= 0) & (offsets < part.counts) & (offsets % 1 == 0)).all()
    else:
        is_valid = not np.isnan(array).any()
    if not is_valid:
        raise ValueError(f"The input {part.name!r} holds a value that is not in {part.space}.")


def _nest(space: Space, arrays: list[np.ndarray]) -> Any:
    # Whole numbers for a categorical part, since a model takes floats there for a one-hot vector.
    tensors = [
        torch.from_numpy(np.array(array, np.int64 if part.is_categorical else None))
        for part, array in zip(parts_of(space), arrays, strict=True)
    ]
    return tree.unflatten_as(get_base_struct_from_space(space), tensors)
