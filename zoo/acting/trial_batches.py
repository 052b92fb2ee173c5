"""Batches of tensors from inside a space, for a pass that only tries a model out."""

from typing import Any

import numpy as np
import torch

from ..spaces.masks import mask_entries
from ..spaces.parts import Space, nest, parts_of, path_name
from ..spaces.samples import draw_from, nearest_to_zero


def plain_batch(space: Space, rows: int) -> Any:
    """Return rows of the space's value that is nearest to all zeros."""
    arrays = (np.stack([nearest_to_zero(part)] * rows) for part in parts_of(space))
    return nest(space, map(torch.from_numpy, arrays))


def random_batch(space: Space, rows: int) -> Any:
    """Return the same random rows at every call. An action mask in them allows every action."""
    random, masks = np.random.default_rng(0), mask_entries(space, None)
    arrays = []
    for part in parts_of(space):
        array = draw_from(part.space, (1, rows), random)[0]
        if any(part.is_in(path_name(path)) for path in masks):
            array = np.ones_like(array)
        arrays.append(array.astype(np.int64) if part.is_categorical else array)
    return nest(space, map(torch.from_numpy, arrays))
