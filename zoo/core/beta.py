"""A Beta distribution between a Box's bounds."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor, distributions, nn

from ..spaces.actions import ILLEGAL_LOGIT, LOG_STD_LIMIT
from .constants import constant
from .factors import ByNumber, Gaussian

# Any narrower, and float32 could no longer tell its log-probabilities apart.
_LOWEST_SPREAD = -4.0


class Bounds:
    """The range of a Box's samples.

    With `is_rescaled` it is -1 to 1, which RLlib maps to the Box.
    """

    def __init__(self, box: spaces.Box, is_rescaled: bool) -> None:
        low, high = box.low.astype(float), box.high.astype(float)
        coarsest = np.float16 if box.dtype == np.float16 else np.float32
        rounding = 4 * np.finfo(coarsest).eps * np.maximum(abs(low), abs(high))
        if (4 * rounding >= high - low).any() or (high - low > np.finfo(np.float32).max).any():
            raise ValueError(
                f"action_distribution='beta' draws strictly between the bounds of {box}, which "
                "are too close or too far apart for float32. Mend them, or remove that option."
            )
        self.margin = (rounding / (high - low)).astype(np.float32)
        """The share at each end that is never drawn, lest it be rounded onto the bound."""
        self.low = np.where(is_rescaled, -1, low).astype(np.float32)
        self.width = np.where(is_rescaled, 2, high - low).astype(np.float32)


class Beta(ByNumber):
    """A Beta for each number of a bounded Box. Its greedy action is its mean.

    The outputs are the logits of its peak's place, and then spreads, which act as log-stds do.
    """

    requirement = "a Box whose bounds are all finite"

    @classmethod
    def fits(cls, box: spaces.Box) -> bool:
        return box.is_bounded()

    @classmethod
    def limits(cls, size: int) -> list[float]:
        return [LOG_STD_LIMIT] * cls.num_outputs(size)

    @classmethod
    def bounds_for(cls, box: spaces.Box, is_rescaled: bool) -> Bounds:
        return Bounds(box, is_rescaled)

    @classmethod
    def make_head(cls, in_features: int, num_outputs: int, gain: float, options: Any) -> nn.Module:
        return Gaussian.make_head(in_features, num_outputs, gain, options)

    @classmethod
    def outputs_for(cls, value: NDArray[Any], width: int) -> NDArray[Any]:
        return np.concatenate([value, np.full(width // 2, ILLEGAL_LOGIT)])

    def __init__(self, outputs: Tensor, bounds: Bounds) -> None:
        super().__init__(outputs, bounds)
        self._low, self._width, self._margin = (
            constant(array, outputs.device) for array in (bounds.low, bounds.width, bounds.margin)
        )
        weight = 2 * (-2 * self.spreads.clamp(min=_LOWEST_SPREAD)).exp()
        # Both are at least 1, so that the density is finite at the bounds.
        self._shapes = 1 + weight * self.centres.sigmoid(), 1 + weight * (-self.centres).sigmoid()

    def as_torch(self) -> distributions.Distribution:
        """Build the Beta between 0 and 1, which the other methods stretch to the bounds."""
        return distributions.Beta(*self._shapes, validate_args=False)

    def mode(self) -> Tensor:
        alpha, beta = self._shapes
        return self._as_action(alpha / (alpha + beta))

    def sample(self) -> Tensor:
        return self._as_action(super().sample()).detach()

    def log_prob(self, action: Tensor) -> Tensor:
        shares = self._inside((action.float() - self._low) / self._width)
        return self.total(super().log_prob(shares) - self._width.log())

    def entropy(self) -> Tensor:
        return super().entropy() + self.total(self._width.log().expand_as(self.centres))

    def _inside(self, shares: Tensor) -> Tensor:
        return shares.maximum(self._margin).minimum(1 - self._margin)

    def _as_action(self, shares: Tensor) -> Tensor:
        drawn = self._low + self._width * self._inside(shares)
        return torch.where(self.is_forced, self.centres, drawn)
