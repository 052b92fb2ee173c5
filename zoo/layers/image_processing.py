"""What an image processor of the `transformers` library does to an image, in torch.

The processor itself works on one NumPy image at a time, and cannot be exported. So
`processing_steps` reads its steps once, as plain data, and `ImageProcessing` repeats them.
"""

from typing import Any

import numpy as np
import PIL.Image
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

WHITE = 255
# Pillow resizes 8-bit images with weights that are whole multiples of one part in this many.
_FIXED_POINT = 2**22
# From this size on, ConvNeXt's processor stretches the image instead of cropping it.
_CONVNEXT_STRETCHES = 384
# Images of these heights and widths compare our steps with the processor's.
_TRIAL_PLANES = (37, 61), (433, 701), (901, 401)


class ImageProcessing(nn.Module):
    """Resizes frames of the height and width `plane`, crops their centre and maps their colours.

    `resize` is the new height and width, or the new length of the shorter side, and `resample`
    is Pillow's filter. `colors` is a matrix from RGB to the model's channels, and `black` is
    what black becomes. `reorders_axes` says whether Pillow starts with the height of an image
    whose height shrinks most, as its newer versions do.
    """

    def __init__(
        self,
        plane: tuple[int, ...],
        resize: list[int] | int | None,
        resample: int,
        crop: list[int] | None,
        colors: list[list[float]],
        black: list[float],
        reorders_axes: bool,
    ) -> None:
        super().__init__()
        if isinstance(resize, int):
            resize = [resize * length // min(plane) for length in plane]
        resized = tuple(resize or plane)
        self.plane = tuple(crop or resized)
        self.keeps_plane = tuple(plane) == resized == self.plane
        rows_lost, columns_lost = plane[0] - resized[0], plane[1] - resized[1]
        self.starts_with_height = reorders_axes and rows_lost > max(0, 2 * columns_lost)
        self.vertical: Tensor
        self.horizontal: Tensor
        self.colors: Tensor
        self.black: Tensor
        buffers = {
            "vertical": _resampling(plane[0], resized[0], self.plane[0], resample).T,
            "horizontal": _resampling(plane[1], resized[1], self.plane[1], resample),
            "colors": torch.tensor(colors),
            "black": torch.tensor(black).view(-1, 1, 1),
        }
        for name, values in buffers.items():
            self.register_buffer(name, values.contiguous(), persistent=False)

    def forward(self, frames: Tensor) -> Tensor:
        """Turn `[rows, 1 or 3, height, width]`, from 0 to 255, into the model's pixel values."""
        if not self.keeps_plane:
            # Pillow rounds to 8 bits after each axis. In float64 the sums are exact, so a pixel
            # rounds the same way at any batch size and on any device.
            frames = frames.round().double()
            vertical, horizontal = self.vertical.double(), self.horizontal.double()
            if self.starts_with_height:
                frames = _as_bytes(_as_bytes(vertical @ frames) @ horizontal).float()
            else:
                frames = _as_bytes(vertical @ _as_bytes(frames @ horizontal)).float()
        return torch.einsum("oc,nchw->nohw", self.colors, frames.expand(-1, 3, -1, -1)) + self.black


def processing_steps(processor: Any) -> dict[str, Any]:
    """Return the arguments with which `ImageProcessing` equals this processor, or raise."""
    resize, crop = _resize_and_crop(processor)
    steps: dict[str, Any] = {
        "resize": resize,
        "resample": int(processor.resample or 0),
        "crop": crop,
    }
    steps |= _color_map(processor) | {"reorders_axes": _pillow_reorders_axes()}
    random = np.random.default_rng(0)
    for plane in _TRIAL_PLANES:
        image = random.integers(WHITE + 1, size=(3, *plane), dtype=np.uint8)
        ours = ImageProcessing(plane, **steps)(torch.tensor(image[None]).float())[0]
        theirs = _processed(processor, image)
        tolerance = 1e-5 * float(theirs.abs().max())
        if ours.shape != theirs.shape or not torch.allclose(ours, theirs, atol=tolerance):
            raise ValueError(
                f"Its {type(processor).__name__} does more than resize an image with Pillow, crop "
                "its centre and scale its colours."
            )
    return steps


def _resize_and_crop(processor: Any) -> tuple[list[int] | int | None, list[int] | None]:
    crop: Any = _size(processor.crop_size) if processor.do_center_crop else None
    if not processor.do_resize:
        return None, crop
    size = _size(processor.size)
    match type(processor).__name__.removesuffix("Pil"), size:
        case "ConvNextImageProcessor", int(side) if side < _CONVNEXT_STRETCHES:
            return int(side / processor.crop_pct), [side, side]
        case "ConvNextImageProcessor", int(side):
            return [side, side], crop
        case "LevitImageProcessor", int(side):
            return int(256 / 224 * side), crop
        case "PoolFormerImageProcessor", int(side) if processor.crop_pct:
            return int(side / processor.crop_pct), crop
    return size, crop


def _size(size: Any) -> list[int] | int:
    match given := dict(size or {}):
        case {"height": height, "width": width, **rest} if not rest:
            return [height, width]
        case {"shortest_edge": side, **rest} if not rest:
            return side
    raise ValueError(
        f"Its processor has the size {given}, and the zoo repeats only a height with a width, or "
        "a shortest_edge."
    )


def _color_map(processor: Any) -> dict[str, Any]:
    """Measure what the processor makes of black, and of pure red, green and blue.

    That covers each family's own way to rescale, normalise and reorder the channels.
    """

    def processed_color(color: NDArray[Any]) -> Tensor:
        plain = np.tile(color.astype(np.uint8)[:, None, None], _TRIAL_PLANES[0])
        pixels = _processed(processor, plain)
        return pixels[:, pixels.shape[1] // 2, pixels.shape[2] // 2].double()  # Never padding.

    black = processed_color(np.zeros(3))
    columns = [(processed_color(color) - black) / WHITE for color in WHITE * np.eye(3)]
    return {"colors": torch.stack(columns, dim=1).tolist(), "black": black.tolist()}


def _pillow_reorders_axes() -> bool:
    """Return whether this Pillow resizes a tall image's height first, which rounds otherwise."""
    tall = PIL.Image.fromarray(np.random.default_rng(0).integers(WHITE, size=(64, 8), dtype="u1"))
    return tall.resize((12, 12)) == tall.resize((8, 12)).resize((12, 12))


def _processed(processor: Any, image: NDArray[np.uint8]) -> Tensor:
    outputs = processor(image, input_data_format="channels_first", return_tensors="pt")
    if list(outputs) != ["pixel_values"] or outputs["pixel_values"].dim() != 4:
        raise ValueError(
            f"Its {type(processor).__name__} gives {', '.join(outputs)}, and not one plain image."
        )
    return outputs["pixel_values"][0].float()


def _resampling(length: int, resized: int, kept: int, resample: int) -> Tensor:
    """Return the `[length, kept]` matrix that resizes one axis as Pillow does, and crops it.

    A crop that is larger than the resized image pads it with black.
    """
    padded = torch.zeros(length, max(resized, kept))
    # Resizing is linear, so what Pillow makes of the identity is its own matrix of weights.
    identity = PIL.Image.fromarray((torch.eye(length, dtype=torch.int32) * _FIXED_POINT).numpy())
    weights = np.array(identity.resize((resized, length), resample)) / _FIXED_POINT
    margin = (padded.shape[1] - resized + 1) // 2
    padded[:, margin : margin + resized] = torch.from_numpy(weights)
    start = (padded.shape[1] - kept) // 2
    return padded[:, start : start + kept]


def _as_bytes(pixels: Tensor) -> Tensor:
    """Round halves up and clip to the range of a byte, as Pillow does."""
    return (pixels + 0.5).floor().clamp(0, WHITE)
