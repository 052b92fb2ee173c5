"""An encoder for a small grid, such as a maze's tiles or a game's planes of flags."""

from typing import Any

import torch
from gymnasium.spaces import Box
from pydantic import PositiveInt
from torch import Tensor, nn

from ..spaces.images import Layouts
from ..spaces.parts import Part
from .dense import Dense
from .inputs import Inputs, as_frames

_MOST_VALUES = 256
_TILE_NUMBERS = 32
_TILE_FEATURES = 8


class Grid(nn.Module):
    """One 3 x 3 convolution and one dense layer, each with a layer norm, as on MinAtar."""

    is_repeatable = True

    def __init__(
        self,
        inputs: Inputs,
        channels: PositiveInt = 16,
        size: PositiveInt = 128,
        layout: Layouts = None,
    ) -> None:
        super().__init__()
        [self.image] = inputs.images(layout)
        part, depth = self.image.part, self.image.channels
        self.tiles = None
        if self.reads_integers(part):
            self.tiles, depth = _Tiles(depth, int(part.counts.max())), _TILE_FEATURES
        padding = int(min(self.image.plane) < 7)  # Else a tiny grid would have few windows.
        height, width = (side - 2 + 2 * padding for side in self.image.plane)
        self.conv = nn.Conv2d(depth, channels, 3, padding=padding)
        self.conv_norm = nn.LayerNorm(channels * height * width)
        self.dense = Dense(channels * height * width, size)
        self.norm = nn.LayerNorm(size)

    @staticmethod
    def reads_integers(part: Part) -> bool:
        """Return whether the cells hold whole numbers, which are more than flags and fit a byte."""
        box: Any = part.space
        if not (isinstance(box, Box) and box.dtype.kind in "iu"):  # type: ignore[union-attr]
            return False
        return 1 < int(box.high.max()) - int(box.low.min()) < _MOST_VALUES

    def forward(self, x: dict[str, Tensor]) -> Tensor:
        frames, rows = as_frames(self.image, x)
        frames = frames / self.image.scale if self.tiles is None else self.tiles(frames)
        maps = self.conv_norm(self.conv(frames).flatten(1)).relu()
        return self.norm(self.dense(maps)).relu().reshape(*rows, self.dense.out_features)


class _Tiles(nn.Module):
    """Looks up a vector for each channel's value in a cell, and adds them up.

    A space does not say whether its bytes are tile numbers or brightness. So the low values start
    far apart, as tile numbers need, and the others along a line, as brightness does.
    """

    is_repeatable = True

    def __init__(self, channels: int, values: int) -> None:
        super().__init__()
        table = torch.randn(_TILE_FEATURES, channels, values)
        table[..., _TILE_NUMBERS:] = table[..., -1:] * torch.linspace(-2, 2, values)[_TILE_NUMBERS:]
        self.weight = nn.Parameter(table.flatten(1) / channels**0.5)
        self.offsets: Tensor
        offsets = torch.arange(channels)[:, None, None] * values
        self.register_buffer("offsets", offsets, persistent=False)

    def forward(self, frames: Tensor) -> Tensor:
        # On a CPU, this trains in a third of the time that an nn.Embedding takes.
        places = (frames + self.offsets).flatten().expand(_TILE_FEATURES, -1)
        vectors = self.weight.gather(1, places).view(_TILE_FEATURES, *frames.shape)
        return vectors.sum(2).transpose(0, 1)
