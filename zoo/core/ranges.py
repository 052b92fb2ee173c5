"""Finds the indices and flags of an observation that lie outside their range."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..layers.graphs import Links
from ..spaces.masks import Mask
from ..spaces.parts import IntegerPart
from ..spaces.presence import flags_in_tables
from ..spaces.ranges import Range, flag_range, index_range
from ..spaces.tables import Table
from .absence import is_present
from .constants import constant
from .network import Network


def ranges_of(network: Network, tables: Sequence[Table], mask: Mask | None) -> list[Range]:
    """List the range of each entry that the model reads as indices or as flags."""
    flags = [table.present for table in tables if table.present]
    # `read_mask` checks any other mask itself.
    flags += [part for part in mask.parts if part.is_categorical] if mask else []
    ranges = [flag_range(part) for part in flags]
    for layer in network.modules():
        if isinstance(layer, Links):
            ranges += layer.ranges()
    for part in network.inputs:
        if (part.is_categorical or isinstance(part, IntegerPart)) and not part.is_previous:
            ranges.append(index_range(part, flags_in_tables(part, tables)))
    by_name: dict[str, Range] = {}
    for allowed in ranges:
        by_name.setdefault(allowed.part.name, allowed)
    return [*by_name.values()]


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


def complaint_about(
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
