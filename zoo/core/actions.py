"""All that lies between a policy head's outputs and an environment's action."""

import logging
import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor
from torch.compiler import is_exporting

from ..spaces.actions import (
    FIXED_LOGIT,
    ILLEGAL_LOGIT,
    ActionLayout,
    has_unscaled_bounds,
    is_scaled,
)
from ..spaces.errors import ZooError
from ..spaces.flat_actions import flat_part
from ..spaces.masks import Mask, find_mask
from ..spaces.parts import Space, nest
from ..spaces.samples import nearest_to_zero
from .constants import constant, take
from .distribution import ActionDistribution, as_action, distribution_of, indices_in
from .masks import Masking, above_illegal, is_in_range, read_mask
from .options import Options

logger = logging.getLogger(__name__)

MOST_COMBINATIONS = 4096


class Actions(ActionLayout):
    """An action space's layout, with its mask, its distribution and its scaling."""

    mask: Mask | None = None
    bounds: Mapping[int, Any] = {}
    """For each factor whose draws depend on its Box's bounds, those bounds, by its index."""

    @classmethod
    def of_model(cls, space: Space, observation_space: Space, options: Options) -> Self:
        """Describe a model's actions, with the observation's mask if it has one."""
        actions = cls(space, **options.action_settings(), normalize=options.normalize_actions)
        actions.mask = find_mask(observation_space, options.mask_key, actions)
        if doubt := actions.mask and actions.mask.doubt:
            # Options that were stored with their class, by 0.1.0 or 0.2.0, lack the field.
            if not vars(options).get("sort_masks", True):
                raise ZooError(doubt)
            logger.warning("%s This model reads them in the order shown.", doubt)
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
        if not ((self.mask and self.choices) or present):
            return logits
        flags = read_mask(self.mask, observation, logits.dim() - 1) if self.mask else None
        return self._masked(logits, flags, present, if_huge)

    def constrained_combinations(
        self, scores: Tensor, observation: Any, if_huge: Callable[[], None]
    ) -> Tensor:
        """Take out each of DQN's combinations that has an illegal value for any choice."""
        if not self.mask:
            return scores
        flags = take(read_mask(self.mask, observation, scores.dim() - 1), self._combined_flags)
        return self.combined._masked(scores, flags.all(-2), {}, if_huge)

    def _masked(
        self,
        logits: Tensor,
        flags: Tensor | None,
        present: Mapping[int, Tensor],
        if_huge: Callable[[], None],
    ) -> Tensor:
        illegal, is_empty = self._masking(flags, present)
        if is_exporting():
            logits = above_illegal(logits, illegal, self)
        elif not is_in_range(logits):
            if_huge()
            logits = above_illegal(logits, illegal, self)
        logits = logits.masked_fill(illegal, ILLEGAL_LOGIT)
        if is_empty is None:
            return logits
        return torch.where(is_empty, constant(self.fixed_logits, logits.device), logits)

    @cached_property
    def _masking(self) -> Masking:
        return Masking(self)

    @cached_property
    def combined(self) -> "Actions":
        """One choice among all the combinations of these choices' values, as DQN makes it."""
        if (count := math.prod(self.choice_sizes)) > MOST_COMBINATIONS:
            raise ValueError(
                f"DQN needs a Q value for each combination in {self.space}, which has "
                f"{count:,}, and the limit is {MOST_COMBINATIONS:,}. Use PPO, APPO or IMPALA."
            )
        return Actions(spaces.Discrete(count))

    @cached_property
    def _combined_flags(self) -> NDArray[np.int64]:
        values = np.unravel_index(np.arange(self.combined.num_outputs), self.choice_sizes)
        return np.array(values) + self.flag_starts[:-1, None]

    @cached_property
    def _radix(self) -> NDArray[np.int64]:
        """Each choice's place value in a combination's index, and its number of values."""
        sizes = self.choice_sizes
        return np.array([[math.prod(sizes[i + 1 :]) for i in range(len(sizes))], sizes])

    def action_at(self, index: Tensor) -> Any:
        """Return the action that has this index among DQN's or SAC's Q values."""
        if isinstance(self.space, spaces.Discrete) and not self.space.start:
            return index
        place_values, sizes = constant(self._radix, index.device)
        return as_action(self, index[..., None] // place_values % sizes)

    def index_of(self, action: Any) -> Tensor:
        """Return an action's index among DQN's or SAC's Q values."""
        indices = indices_in(self, action)
        return (indices * constant(self._radix, indices.device)[0]).sum(-1)

    def distribution(self, logits: Tensor) -> ActionDistribution:
        return ActionDistribution(self, logits, self.bounds)

    @cached_property
    def fixed_logits(self) -> NDArray[np.float32]:
        """The logits that give an idle token the action that is nearest to zero."""
        logits = self.logits_for(nest(self.space, map(nearest_to_zero, self.given_parts)))
        for part, outputs in zip(self.parts, self.outputs, strict=True):
            if part.is_categorical:
                logits[outputs][logits[outputs] == 0] = FIXED_LOGIT
            else:
                logits[outputs][part.size :] = ILLEGAL_LOGIT
        return logits

    def logits_for(self, action: Any) -> NDArray[np.float32]:
        """Return the logits of a policy that is sure to take this action of the environment's."""
        values: list[Any] = []
        for given in self.given_parts:
            value, part = np.ravel(given.pick(action)), flat_part(given)
            if part.is_categorical:
                values += [*(value.astype(np.int64) - part.starts)]
            else:
                values.append(as_drawn(value, part.space) if self.normalize else value)
        pieces = []
        for factor, value in zip(self.factors, values, strict=True):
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
        values = (_scaled(x.pick(drawn), x.space, normalize, clip) for x in self.given_parts)
        return nest(self.space, values)


def as_drawn(values: Any, space: Space) -> NDArray[Any]:
    """Undo `normalize_actions`: return an environment's action as a model would have drawn it."""
    if not (isinstance(space, spaces.Box) and space.is_bounded()):
        return np.asarray(values)
    if np.issubdtype(space.dtype, np.integer):
        return np.asarray(values, float) - space.low
    if not is_scaled(space):
        return np.asarray(values)
    # In the space's dtype first, so that a recorded action rounds as a gate's idle action does.
    offsets = np.asarray(values, space.dtype).astype(float) - space.low
    return (
        2 * offsets / np.where(space.high > space.low, space.high.astype(float) - space.low, 1) - 1
    )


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
