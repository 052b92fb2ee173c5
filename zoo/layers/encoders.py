"""Small encoders, each for one entry of an observation."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from .dense import MLP, Activation
from .inputs import Inputs, join


class Flat(MLP):
    """The entry as one vector, through dense layers of its own if it is given any."""

    is_repeatable = True

    def __init__(
        self, inputs: Inputs, hiddens: Sequence[PositiveInt] = (), activation: Activation = "tanh"
    ) -> None:
        super().__init__(inputs, hiddens, activation)


class Embedding(nn.Embedding):
    """A vector for each value. Components with the same range of values share their vectors."""

    is_repeatable = True

    def __init__(self, inputs: Inputs, size: PositiveInt = 32) -> None:
        [part] = inputs
        ranges, owners = np.unique([part.starts, part.counts], axis=1, return_inverse=True)
        counts = ranges[1]
        super().__init__(int(counts.sum()), size)
        nn.init.normal_(self.weight, std=size**-0.5)  # As long as a one-hot: longer is slower.
        self.name, self.axes = part.name, len(part.shape)
        offsets = (counts.cumsum() - counts)[owners].reshape(part.shape)
        self.offsets: Tensor
        self.register_buffer("offsets", torch.tensor(offsets), persistent=False)

    def forward(self, x: dict[str, Tensor]) -> Tensor:  # type: ignore[override]
        return super().forward(x[self.name] + self.offsets).flatten(-1 - self.axes)


class Series(nn.Module):
    """Convolutions along the first axis of `[time, features]`. Each halves the length."""

    is_repeatable = True

    def __init__(
        self,
        inputs: Inputs,
        channels: Annotated[Sequence[PositiveInt], Field(min_length=1)] = (32, 32, 32),
        kernel: Annotated[int, Field(ge=2)] = 4,
    ) -> None:
        super().__init__()
        [self.part] = inputs
        self.length, self.width = self.part.shape[0], self.part.size // self.part.shape[0]
        self.convs = nn.Sequential()
        depth, length = self.width, self.length
        for out_channels in channels:
            # Only the oldest end is padded, so that the last window ends at the latest step.
            self.convs.append(nn.ZeroPad1d((kernel - 2 + length % 2, 0)))
            self.convs.extend([nn.Conv1d(depth, out_channels, kernel, stride=2), nn.ReLU()])
            depth, length = out_channels, (length + 1) // 2
        self.map_size = depth * length

    def forward(self, x: dict[str, Tensor]) -> Tensor:
        values = x[self.part.name]
        rows = values.shape[: -len(self.part.shape)]
        maps = self.convs(values.reshape(-1, self.length, self.width).mT)
        latest = values.reshape(*rows, self.length, self.width)[..., -1, :]
        return join([maps.reshape(*rows, self.map_size), latest])
