"""Finds the indices and flags of an observation that lie outside their range."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from ..spaces.parts import IntegerPart
from ..spaces.ranges import Range
from .constants import constant
from .encoding import is_present


def is_outside(allowed: Range, observation: Any, batch_axes: int, has_padding: bool) -> Tensor:
    """Return whether each number misses its range. With `has_padding`, a zero never does."""
    part = allowed.part.one_hot if isinstance(allowed.part, IntegerPart) else allowed.part
    values = torch.as_tensor(part.pick(observation))
    is_float, device = values.is_floating_point(), values.device
    if part.is_encoded(values.shape, batch_axes, is_float) and part.is_categorical:
        # The old stack's preprocessor has made it one-hot, and left nothing to check.
        return values.new_zeros((*values.shape[:batch_axes], *part.raw_shape), dtype=torch.bool)
    whole = values.long()
    misses = whole < constant(allowed.lowest, device)
    misses = misses | (whole > constant(allowed.highest, device))
    if is_float:  # A fraction or NaN.
        misses = misses | (whole != values)
    if has_padding and not allowed.holds_zero:
        misses = misses & ((values if is_float else whole) != 0)
    if allowed.present:
        misses = misses & is_present(allowed.present, observation, batch_axes)
    return misses


def range_fault(
    ranges: Iterable[Range], observation: Any, batch_axes: int, has_padding: bool
) -> str | None:
    """Describe the first number that misses its range, if there is one."""
    for allowed in ranges:
        misses = is_outside(allowed, observation, batch_axes, has_padding)
        if misses.any():
            place = misses.nonzero()[0].tolist()
            value = torch.as_tensor(allowed.part.pick(observation))[tuple(place)].item()
            return allowed.complaint(value, place[batch_axes:])
    return None
