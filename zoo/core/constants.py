"""Keeps a copy of each constant array on each device, so that no pass uploads it again."""

import weakref
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

# Not buffers of the model: those would join the layer names that checkpoints store.
_copies: dict[tuple[int, torch.device], Tensor] = {}


def constant(array: NDArray[Any], device: torch.device) -> Tensor:
    """Return the array as a tensor. The copy lasts as long as the array; neither may change."""
    if torch.compiler.is_compiling():  # A tensor made in a trace is of no use outside it.
        return torch.as_tensor(array, device=device)
    key = id(array), device
    if key not in _copies:
        with torch.inference_mode(False):  # Training may use it later.
            _copies[key] = torch.tensor(array, device=device)
        weakref.finalize(array, _copies.pop, key, None)
    return _copies[key]


def take(tensor: Tensor, places: NDArray[Any]) -> Tensor:
    """Return the numbers at constant places along the last axis, in the shape of `places`."""
    index = constant(places, tensor.device).flatten().expand(*tensor.shape[:-1], -1)
    return torch.unflatten(tensor.gather(-1, index), -1, places.shape)
