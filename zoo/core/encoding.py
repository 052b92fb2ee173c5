"""Turns a batch of observations into a network's inputs."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from ..layers.tokens import presence
from ..spaces.parts import IntegerPart, Part
from ..spaces.presence import RowFlags
from ..spaces.tables import Table
from .constants import constant


def encode_all(
    parts: Iterable[Part], observation: Any, previous: Mapping[str, Any], batch_axes: int
) -> dict[str, Tensor]:
    return {
        part.name: encode(part, previous if part.is_previous else observation, batch_axes)
        for part in parts
    }


def encode(part: Part, batch: Any, batch_axes: int) -> Tensor:
    """Return one part of a nested batch as float32, one-hot if it is categorical."""
    tensor = part.pick(batch)
    if not isinstance(tensor, Tensor):
        tensor = torch.as_tensor(tensor)
    if isinstance(part, IntegerPart):
        return _integers(part, tensor, batch_axes)
    if part.is_encoded(tensor.shape, batch_axes, tensor.is_floating_point()):
        return tensor.float()
    return _one_hot(part, tensor.long().reshape(*tensor.shape[:batch_axes], part.raw_size))


def _one_hot(part: Part, components: Tensor) -> Tensor:
    device = components.device
    nearest = components.clamp(constant(part.starts, device), constant(part.lasts, device))
    # RLlib pads with zeros, which a space with an offset lacks. Those set no place.
    is_known = (nearest == components).float()
    vectors = components.new_zeros(*components.shape[:-1], part.size, dtype=torch.float32)
    return vectors.scatter_(-1, nearest + constant(part.shifts, device), is_known)


def _integers(part: IntegerPart, tensor: Tensor, batch_axes: int) -> Tensor:
    rows, device = tensor.shape[:batch_axes], tensor.device
    is_encoded = part.one_hot.is_encoded(tensor.shape, batch_axes, tensor.is_floating_point())
    if is_encoded and part.is_categorical:  # By the old stack's preprocessor.
        slots = tensor.long() * torch.arange(tensor.shape[-1], device=device)
        owners = constant(part.one_hot.one_hot_slots[0], device)
        places = slots.new_zeros(*rows, part.size).index_add_(-1, owners, slots)
        places -= constant(part.offsets, device)
    else:
        places = tensor.long().reshape(*rows, part.size) - constant(part.starts, device)
    # For absent rows and RLlib's padding. `is_outside` finds any other value that is out of range.
    places = places.clamp(min=0).minimum(constant(part.counts, device) - 1)
    return places.reshape(*rows, *part.shape)


def without_absent(tables: Iterable[Table], x: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return `x` with zeros in the absent rows of its tables, so that no NaN there is ever met."""
    for table in tables:
        if not table.present:
            continue
        for part in table.parts:
            if part.name in x and not part.is_categorical:
                x = x | {part.name: torch.where(_present_in(table, part, x), x[part.name], 0)}
    return x


def is_present(flags: RowFlags, observation: Any, batch_axes: int) -> Tensor:
    """Return whether each number of the flagged part lies in a row that exists."""
    rows = presence(flags.part, {flags.part.name: encode(flags.part, observation, batch_axes)})
    return rows[..., constant(flags.places, rows.device)]


def _present_in(table: Table, part: Part, x: dict[str, Tensor]) -> Tensor:
    """Return the table's flags, with the axes of this part."""
    assert table.present
    flags = presence(table.present, x)
    before, after = table.first_axis, len(part.shape) - table.first_axis - table.axes
    return flags.reshape(*flags.shape[:-1], *[1] * before, *table.grid, *[1] * after)
