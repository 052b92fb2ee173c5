"""Turns a batch of observations into a network's inputs."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from ..spaces.parts import IntegerPart, Part
from .constants import constant


def encode_all(
    parts: Iterable[Part], observation: Any, previous: Mapping[str, Any], batch_axes: int
) -> dict[str, Tensor]:
    return {
        part.name: encode(part, previous if part.is_previous else observation, batch_axes)
        for part in parts
    }


def encode(part: Part, batch: Any, batch_axes: int) -> Tensor:
    """One part of a nested batch as float32, one-hot if it is categorical."""
    tensor = torch.as_tensor(part.pick(batch))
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
