"""All that lies between a policy head's outputs and an environment's action."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor
from torch.compiler import is_exporting

from ..spaces.actions import (
    ILLEGAL_LOGIT,
    ActionLayout,
    has_unscaled_bounds,
    is_scaled,
)
from ..spaces.masks import Mask, find_mask
from ..spaces.parts import Space, nest
from .constants import constant
from .distribution import ActionDistribution, distribution_of
from .masks import above_illegal, illegal_outputs, is_in_range, read_mask
from .options import Options


class Actions(ActionLayout):
    """An action space's layout, with its mask, its distribution and its scaling."""

    mask: Mask | None = None
    bounds: Mapping[int, Any] = {}
    """For each factor whose draws depend on its Box's bounds, those bounds, by its index."""

    @classmethod
    def of_model(cls, space: Space, observation_space: Space, options: Options) -> Self:
        """Describe a model's actions, with the observation's mask if it has one."""
        actions = cls(space, **options.action_settings())
        actions.mask = find_mask(observation_space, options.mask_key, actions)
        bounds = {}
        for index, (factor, part) in enumerate(zip(actions.factors, actions.owners, strict=True)):
            if isinstance(box := part.space, spaces.Box):
                is_rescaled = options.normalize_actions and is_scaled(box)
                bounds[index] = distribution_of(factor).bounds_for(box, is_rescaled)
        actions.bounds = {index: found for index, found in bounds.items() if found is not None}
        return actions

    def constrained(
        self,
        logits: Tensor,
        observation: Any,
        present: Mapping[int, Tensor],
        if_huge: Callable[[], None],
    ) -> Tensor:
        """Clamp the log-stds, and take out illegal actions and those of absent tokens."""
        if self.gaussians:
            limit = constant(self.limits, logits.device)
            logits = logits.clamp(-limit, limit)
        if not (self.mask or present):
            return logits
        flags = read_mask(self.mask, observation, logits.dim() - 1) if self.mask else None
        illegal = illegal_outputs(flags, present, self)
        if is_exporting():
            logits = above_illegal(logits, illegal, self)
        elif not is_in_range(logits):
            if_huge()
            logits = above_illegal(logits, illegal, self)
        return logits.masked_fill(illegal, ILLEGAL_LOGIT)

    def distribution(self, logits: Tensor) -> ActionDistribution:
        return ActionDistribution(self, logits, self.bounds)

    def logits_for(self, action: Any, normalize: bool) -> NDArray[np.float32]:
        """Return the logits of a policy that is sure to take this action of the environment's."""
        values: list[Any] = []
        for part in self.parts:
            value = np.ravel(part.pick(action))
            values += [*value] if part.is_categorical else [value]
        pieces = []
        for factor, part, value in zip(self.factors, self.owners, values, strict=True):
            if isinstance(box := part.space, spaces.Box) and normalize and is_scaled(box):
                width = np.where(box.high > box.low, box.high.astype(float) - box.low, 1)
                value = 2 * (value.astype(float) - box.low) / width - 1
            row = distribution_of(factor).outputs_for(value, factor.width)
            pieces.append(np.tile(row, factor.rows))
        return np.concatenate(pieces).astype(np.float32)

    def as_nested(self, flat: Any) -> Any:
        """Nest a batch of a Tuple's or a Dict's actions, which the old stack stores flat."""
        pieces, start = [], 0
        if not (hasattr(flat, "shape") and self.parts[0].path):
            return flat
        for part in self.parts:
            pieces.append(flat[:, slice(start, start + part.raw_size) if part.raw_shape else start])
            start += part.raw_size
        return nest(self.space, pieces)

    def for_environment(self, drawn: Any, normalize: bool, clip: bool) -> Any:
        """Scale and clip a sampled action, as RLlib's settings of these names do."""
        values = (_scaled(part.pick(drawn), part.space, normalize, clip) for part in self.parts)
        return nest(self.space, values)


def _scaled(action: Tensor, space: Space, normalize: bool, clip: bool) -> Tensor:
    if not isinstance(space, spaces.Box):
        return action
    # A float64 space's bounds are no float32 numbers.
    precision = np.float32 if space.dtype in (np.float16, np.float32) else np.float64
    low, high = (torch.tensor(bound.astype(precision)) for bound in (space.low, space.high))
    if normalize and is_scaled(space):
        # The ends are set apart, since the width may be infinite, or be rounded.
        scaled = low + (action + 1) * (high - low) / 2
        action, clip = torch.where(action <= -1, low, torch.where(action >= 1, high, scaled)), True
    elif normalize and space.is_bounded() and np.issubdtype(space.dtype, np.integer):
        action = low + action
    elif normalize and not clip:
        clip = has_unscaled_bounds(space)
    return action.to(low.dtype).clamp(low, high) if clip else action
