"""Values from inside a space, to try a model on."""

import copy
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from .parts import Part, Space

# Bounds further apart than this only say that there is no real limit.
_WIDE = 1e3


def nearest_to_zero(part: Part) -> NDArray[Any]:
    """Return the part's value that is nearest to all zeros, as the environment would give it."""
    if part.is_categorical:
        return np.clip(0, part.starts, part.starts + part.counts - 1).reshape(part.raw_shape)
    zeros = np.zeros(part.raw_shape, part.space.dtype)
    if isinstance(part.space, spaces.Box):
        return np.asarray(zeros.clip(part.space.low, part.space.high))
    return zeros


def draw_from(space: Space, shape: tuple[int, int], random: np.random.Generator) -> NDArray[Any]:
    """Return random values of a space that holds one array, with these two leading axes."""
    if isinstance(space, spaces.Box):
        low, high = space.low.astype(float), space.high.astype(float)
        is_wide, centre = high - low > _WIDE, np.clip(0, low, high)
        reach = 2 if space.dtype is None or space.dtype.kind == "f" else 9
        low = np.where(is_wide, np.maximum(low, centre - reach), low)
        high = np.where(is_wide, np.minimum(high, centre + reach), high)
        values = random.uniform(low, high, (*shape, *space.shape))
        if reach != 2:  # An embedding table is often one entry short.
            values[0, 0] = np.where(space.high <= _WIDE**2, space.high, values[0, 0])
        return (values if reach == 2 else values.round()).astype(space.dtype)
    space = copy.deepcopy(space)  # Sampling would move the user's own generator.
    space.seed(int(random.integers(2**31)))
    return np.array([[space.sample() for _ in range(shape[1])] for _ in range(shape[0])])
