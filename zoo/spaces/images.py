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
        """What to divide the pixels by. The space decides, as the old stack makes them floats."""
        space = self.part.space
        if isinstance(space, spaces.Box) and (space.dtype == np.uint8 or self.part.is_scaled):
            return max(float(space.high.max()), 1.0)
        return 1.0


class GuessedImage(Image):
    """An image whose layout no option has stated."""


def layout_of(shape: tuple[int, ...]) -> Layout | None:
    """Return where this shape has its channels, or None if they could be at either end.

    Two equal axes are the plane. Failing that, the channels are the one end that is at most four,
    or else at most a third of each other axis.
    """
    if len(shape) < 3 or shape[-3:] == (1, 1, 1):  # Both layouts read it alike.
        return "channels_last"
    first, middle, last = shape[-3:]
    signs = [
        (middle == last, first == middle),
        (first <= 4, last <= 4),
        (3 * first <= min(middle, last), 3 * last <= min(first, middle)),
    ]
    for are_first, are_last in signs:
        if are_first != are_last:
            return "channels_first" if are_first else "channels_last"
    return None


def unstated_layout(shape: tuple[int, ...], is_board: bool = False) -> Layout:
    """Return the layout of a stored model whose options state none. It must never change.

    `zoo.configure` and `zoo.build` state the layout wherever this is not what `layout_of` says.
    """
    if len(shape) < 3:
        return "channels_last"
    first, middle, last = shape[-3:]
    is_square_board = is_board and first == middle
    are_first = first != middle == last or (first <= 4 < last and not is_square_board)
    return "channels_first" if are_first else "channels_last"


def as_images(parts: Iterable[Part], layouts: Layouts, are_boards: bool = False) -> list[Image]:
    def as_image(part: Part) -> Image:
        if given := layouts.get(part.name) if isinstance(layouts, Mapping) else layouts:
            return Image(part, given)
        return GuessedImage(part, unstated_layout(part.raw_shape, are_boards))

    return [*map(as_image, parts)]


def require_known_images(layouts: Layouts, parts: Iterable[Part]) -> None:
    if not isinstance(layouts, Mapping):
        return
    images = [part.name for part in parts if len(part.raw_shape) >= 2]
    for name in layouts:
        if name not in images:
            hint = suggest(name, images) if images else "The observation has none."
            raise ValueError(f"The option `layout` names {name!r}, which is no image. {hint}")


def images_in(layers: Iterable[object]) -> list[Image]:
    """Return the images that these layers hold as attributes, each once."""
    held = (value for layer in layers for value in vars(layer).values())
    return [*{x.part.name: x for x in held if isinstance(x, Image)}.values()]


def unusual_images(layers: Iterable[object]) -> list[Image]:
    """Return the images and boards that these layers read against what their shapes suggest."""
    layers = [*layers]
    boards = [board for layer in layers for board in getattr(layer, "boards", ())]
    by_name = {image.part.name: image for image in [*images_in(layers), *boards]}
    return [
        image
        for image in by_name.values()
        if len(image.part.raw_shape) > 2 and image.layout != layout_of(image.part.raw_shape)
    ]
