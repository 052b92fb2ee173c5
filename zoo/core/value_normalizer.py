"""The running statistics of a critic's targets, by which it learns the same at any reward scale.

This is PopArt (van Hasselt et al., 2016), except that the head's weights stay in the reward's
units, and only its loss and its optimizer's steps are scaled. So the head gives the same values
with or without the statistics, and no load or transfer has anything to convert.
"""

from typing import Any

import torch
from torch import Tensor, nn

from .distributed import sum_over_learners

VALUE_NORMALIZER = "value_normalizer"
"""The attribute of a network that holds the statistics. Checkpoints store it."""

_LEAST_SHARE = 0.05
"""The weight of a new batch, once there have been so many that an even share would be less."""


class ValueNormalizer(nn.Module):
    """Follows the mean and the standard deviation of the value targets, batch by batch."""

    is_repeatable = True
    running_mean: Tensor
    running_std: Tensor
    count: Tensor
    """How many batches it has seen."""

    def __init__(self) -> None:
        super().__init__()
        for name in ("running_mean", "running_std", "count"):
            self.register_buffer(name, torch.zeros(()))
        self.register_load_state_dict_pre_hook(_start_anew_if_missing)  # type: ignore[no-untyped-call]

    @property
    def scale(self) -> float:
        """The size of a typical error in the reward's units, or 1 while all targets are alike."""
        return float(self.running_std) or 1.0

    @torch.no_grad()
    def update(self, targets: Tensor) -> None:
        """Take in one batch's targets, and those of any other learners."""
        targets = targets.double()
        rows = sum_over_learners(targets.new_tensor(targets.numel())).clamp(min=1)
        mean = sum_over_learners(targets.sum()) / rows
        variance = sum_over_learners((targets - mean).square().sum()) / rows
        share, shift = max(1 / (float(self.count) + 1), _LEAST_SHARE), mean - self.running_mean
        earlier = self.running_std.double().square() + share * shift.square()
        self.running_std.copy_(((1 - share) * earlier + share * variance).sqrt())
        self.running_mean += share * shift
        self.count += 1


def _start_anew_if_missing(layer: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Let the weights of a model that has no such statistics load."""
    for name, buffer in layer.named_buffers():
        state.setdefault(prefix + name, torch.zeros_like(buffer))
