"""The last layers, which turn a tower's features into logits or values."""

import torch
from torch import Tensor, nn

from .dense import Dense


class FreeLogStdHead(Dense):
    """A Gaussian's means from the features, then log-stds that no input affects."""

    is_repeatable = True

    def __init__(self, in_features: int, num_outputs: int, gain: float) -> None:
        super().__init__(in_features, num_outputs // 2, gain)
        self.log_std = nn.Parameter(torch.zeros(num_outputs // 2))

    def forward(self, features: Tensor) -> Tensor:
        means = super().forward(features)
        return torch.cat([means, self.log_std.expand_as(means)], dim=-1)
