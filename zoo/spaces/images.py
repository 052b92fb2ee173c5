"""How a box of two or more axes is read as an image."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from gymnasium import spaces

from ..suggestions import suggest
from .parts import Part

Layout = Literal["channels_last", "channels_first"]
Layouts = Layout | Mapping[str, Layout] | None


@dataclass(frozen=True)
class Image:
    """A part as `channels` planes of `height` by `width`. Any leading axes count as channels."""

    part: Part
    layout: Layout

    @property
    def has_trailing_channels(self) -> bool:
        return self.layout == "channels_last" and len(self.part.shape) > 2

    @property
    def plane(self) -> tuple[int, ...]:
        """Height and width."""
        return self.part.shape[-3:-1] if self.has_trailing_channels else self.part.shape[-2:]

    @property
    def channels(self) -> int:
        return self.part.size // math.prod(self.plane)

    @cached_property
    def scale(self) -> float:
        """What to divide by. The space decides, since the old stack turns pixels into floats."""
        space = self.part.space
        if isinstance(space, spaces.Box) and space.dtype == np.uint8:
            return max(float(space.high.max()), 1.0)
        return 1.0


def as_images(parts: Iterable[Part], layouts: Layouts) -> list[Image]:
    def given(part: Part) -> Layout | None:
        return layouts.get(part.name) if isinstance(layouts, Mapping) else layouts

    return [Image(part, given(part) or _guess_layout(part.shape)) for part in parts]


def require_known_images(layouts: Layouts, parts: Iterable[Part]) -> None:
    images = [part.name for part in parts if len(part.raw_shape) >= 2]
    for name in layouts if isinstance(layouts, Mapping) else ():
        if name not in images:
            hint = suggest(name, images) if images else "The observation has none."
            raise ValueError(f"The option `layout` names {name!r}, which is no image. {hint}")


def images_in(layers: Iterable[object]) -> list[Image]:
    """Those that these layers hold as attributes, each once."""
    held = (value for layer in layers for value in vars(layer).values())
    return [*{x.part.name: x for x in held if isinstance(x, Image)}.values()]


def _guess_layout(shape: tuple[int, ...]) -> Layout:
    if len(shape) > 2:
        first, middle, last = shape[-3:]
        if first != middle == last or first <= 4 < last:
            return "channels_first"
    return "channels_last"
