"""All that lies between a policy head's outputs and an environment's action."""

from collections.abc import Callable
from typing import Any, Self, cast

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor
from torch.compiler import is_exporting

from ..spaces.actions import ILLEGAL_LOGIT, LOG_STD_LIMIT, ActionLayout
from ..spaces.masks import Mask, find_mask
from ..spaces.parts import Space, nest
from .constants import constant
from .distribution import ActionDistribution
from .masks import illegal_outputs, is_in_range, lifted, read_mask


class Actions(ActionLayout):
    """An action space's layout, with its mask, its distribution and its scaling."""

    mask: Mask | None = None

    @classmethod
    def masked(cls, space: Space, observation_space: Space, mask_key: str | None) -> Self:
        """With the observation's mask, if it has one."""
        actions = cls(space)
        actions.mask = find_mask(observation_space, mask_key, actions)
        return actions

    def constrained(self, logits: Tensor, observation: Any, if_huge: Callable[[], None]) -> Tensor:
        """With log-stds clamped, and illegal actions taken out."""
        if self.gaussians:
            limit = constant(self.limits, logits.device)
            logits = logits.clamp(-limit, limit)
        if not self.mask:
            return logits
        illegal = illegal_outputs(read_mask(self.mask, observation, logits.dim() - 1), self)
        if is_exporting():
            logits = lifted(logits, illegal, self)
        elif not is_in_range(logits):
            if_huge()
            logits = lifted(logits, illegal, self)
        return logits.masked_fill(illegal, ILLEGAL_LOGIT)

    def distribution(self, logits: Tensor) -> ActionDistribution:
        return ActionDistribution(self, logits)

    def logits_for(self, action: Any, normalize: bool) -> NDArray[np.float32]:
        """Those of a policy that is sure to take this action, in the environment's units."""
        pieces = []
        for part in self.parts:
            value, box = np.ravel(part.pick(action)), cast(spaces.Box, part.space)
            if part.is_categorical:
                owners, values = part.one_hot_slots
                pieces.append(np.where(value[owners] == values, 0, ILLEGAL_LOGIT))
                continue
            if normalize and _is_scaled(box):
                width = np.where(box.high > box.low, box.high.astype(float) - box.low, 1)
                value = 2 * (value.astype(float) - box.low) / width - 1
            pieces += [value, np.full(part.size, -LOG_STD_LIMIT)]
        return np.concatenate(pieces).astype(np.float32)

    def for_environment(self, drawn: Any, normalize: bool, clip: bool) -> Any:
        """A drawn action in the environment's units, under RLlib's settings of these names."""
        values = (_scaled(part.pick(drawn), part.space, normalize, clip) for part in self.parts)
        return nest(self.space, values)


def _is_scaled(box: spaces.Box) -> bool:
    return box.is_bounded() and box.dtype in (np.float32, np.float64)


def _scaled(action: Tensor, space: Space, normalize: bool, clip: bool) -> Tensor:
    if not isinstance(space, spaces.Box):
        return action
    # A float64 space's bounds are no float32 numbers.
    precision = np.float32 if space.dtype in (np.float16, np.float32) else np.float64
    low, high = (torch.tensor(bound.astype(precision)) for bound in (space.low, space.high))
    if normalize and _is_scaled(space):
        # The ends are set apart, since the width may be infinite, or be rounded.
        scaled = low + (action + 1) * (high - low) / 2
        action, clip = torch.where(action <= -1, low, torch.where(action >= 1, high, scaled)), True
    elif normalize and space.is_bounded() and np.issubdtype(space.dtype, np.integer):
        action = low + action
    return action.to(low.dtype).clamp(low, high) if clip else action
