"""What a tower is told about its inputs."""

from collections.abc import Callable, Iterable, Iterator
from itertools import filterfalse

import torch
from torch import Tensor

from ..spaces.images import Image, Layouts, as_images
from ..spaces.parts import Part, Space
from ..suggestions import suggest


class Inputs:
    """The parts that a network reads, each with a `name`, a `shape` and its `space`.

    A tower gets them as `x`, a dict of float32 tensors by name. Their leading axes are
    `[batch]`, or `[batch, time]` in a network with state.
    """

    action_space: Space | None = None
    """What the network acts in, for a head to go by."""

    def __init__(self, parts: Iterable[Part], action_space: Space | None = None) -> None:
        self._parts, self.action_space = tuple(parts), action_space
        self.size = sum(part.size for part in self._parts)

    def __iter__(self) -> Iterator[Part]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def split(self, test: Callable[[Part], bool]) -> tuple["Inputs", "Inputs"]:
        """The parts that pass the test, and the others."""
        passing, failing = filter(test, self), filterfalse(test, self)
        return Inputs(passing, self.action_space), Inputs(failing, self.action_space)

    def without(self, keys: Iterable[str]) -> "Inputs":
        """The parts that are not in these entries of the observation."""
        rest = self
        for key in keys:
            inside = [part for part in self if f"{part.name}/".startswith(f"{key}/")]
            if not inside:
                hint = suggest(key, [part.name for part in self])
                raise ValueError(f"critic_keys names {key!r}, which is no input. {hint}")
            _, rest = rest.split(inside.__contains__)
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
    """The vectors side by side, with no copy if there is only one."""
    return vectors[0] if len(vectors) == 1 else torch.cat(vectors, dim=-1)


def as_vector(part: Part, encoded: Tensor) -> Tensor:
    return encoded.flatten(-len(part.shape)) if part.shape else encoded.unsqueeze(-1)
