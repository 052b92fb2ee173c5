"""What a network is told about its inputs, and how observations become those inputs."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from ..core.constants import constant
from ..spaces.images import Image, Layouts, as_images
from ..spaces.parts import Part
from ..suggestions import suggest


class Inputs:
    """The parts that a network reads, each with a `name`, a `shape` and its `space`.

    A tower gets them as `x`, a dict of float32 tensors by name. Their leading axes are
    `[batch]`, or `[batch, time]` in a network with state.
    """

    def __init__(self, parts: Iterable[Part]) -> None:
        self._parts = tuple(parts)
        self.size = sum(part.size for part in self._parts)

    def __iter__(self) -> Iterator[Part]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def split(self, test: Callable[[Part], bool]) -> tuple["Inputs", "Inputs"]:
        """The parts that pass the test, and the others."""
        return Inputs(filter(test, self)), Inputs(part for part in self if not test(part))

    def without(self, keys: Iterable[str]) -> "Inputs":
        """The parts that are not in these entries of the observation."""
        rest = self
        for key in keys:
            inside = [part for part in self if f"{part.name}/".startswith(f"{key}/")]
            if not inside:
                hint = suggest(key, [part.name for part in self])
                raise ValueError(f"critic_keys names {key!r}, which is no input. {hint}")
            rest = Inputs(part for part in rest if part not in inside)
        if all(part.is_previous for part in rest):
            raise ValueError("critic_keys leaves the actor nothing to observe: name fewer entries.")
        return rest

    def images(self, layout: Layouts = None) -> list[Image]:
        """These parts, each of two or more axes, as images."""
        return as_images(self, layout)

    def flatten(self, x: dict[str, Tensor]) -> Tensor:
        """These parts of `x`, joined into one vector of `size` numbers a row."""
        return join([as_vector(part, x[part.name]) for part in self])


def join(vectors: list[Tensor]) -> Tensor:
    return vectors[0] if len(vectors) == 1 else torch.cat(vectors, dim=-1)


def as_vector(part: Part, encoded: Tensor) -> Tensor:
    return _flatten(encoded, len(part.shape))


def encode(part: Part, batch: Any, batch_axes: int) -> Tensor:
    """One part of a nested batch as float32, one-hot if it is categorical."""
    tensor = torch.as_tensor(part.pick(batch))
    if part.is_encoded(tensor.shape, batch_axes, tensor.is_floating_point()):
        return tensor.float()
    return _one_hot(part, _flatten(tensor.long(), len(part.raw_shape)))


def _one_hot(part: Part, components: Tensor) -> Tensor:
    starts, counts, offsets = (
        constant(array, components.device) for array in (part.starts, part.counts, part.offsets)
    )
    places = components - starts
    # RLlib pads with zeros, which a space with an offset lacks. Those set no place.
    is_known = (places >= 0) & (places < counts)
    vectors = components.new_zeros(*components.shape[:-1], part.size, dtype=torch.float32)
    return vectors.scatter_(-1, places * is_known + offsets, is_known.float())


def _flatten(tensor: Tensor, axes: int) -> Tensor:
    return tensor.flatten(-axes) if axes else tensor.unsqueeze(-1)
