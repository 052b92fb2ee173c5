"""Takes illegal actions out of the logits."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from ..layers.inputs import as_vector, join
from ..spaces.actions import HIGHEST_LOGIT, LOWEST_LOGIT, SUNKEN_LOGIT, ActionLayout
from ..spaces.errors import ZooError
from ..spaces.masks import Mask, legal_flags
from .constants import constant, take
from .encoding import encode


def read_mask(mask: Mask, observation: Any, batch_axes: int) -> Tensor:
    """Return the mask's flags as one boolean vector a row."""
    vectors = []
    for part in mask.parts:
        vector = as_vector(part, encode(part, observation, batch_axes))
        # One-hot, each flag is a pair: "is 0", then "is 1".
        vectors.append(vector[..., 1::2] if part.is_categorical else vector)
    values = join(vectors)
    flags = values == 1
    # An exported graph has no way to raise.
    if not torch.compiler.is_exporting() and not torch.equal(values, flags.float()):
        raise ZooError(mask.complaint(f"{values[values != flags][0].item():g}"))
    return flags if mask.places is None else flags[..., constant(mask.places, flags.device)]


class Masking:
    """Finds the logits that a mask rules out, for all the choices of an action at once."""

    def __init__(self, actions: ActionLayout) -> None:
        self._actions = actions
        # A row is the logits of one choice, or for one value of the choice that it depends on.
        widths = np.array([x.width for x in actions.choices for _ in range(x.rows)], np.int64)
        self._row_ends, self._row_starts = widths.cumsum(), widths.cumsum() - widths
        self._row_of_flag = np.repeat(np.arange(len(widths)), widths)
        is_choice = np.concatenate([np.full(x.size, x.is_choice) for x in actions.factors])
        self._flag_of_output = np.where(is_choice, is_choice.cumsum(), 0)
        """Counted from 1, with 0 for a Box's outputs."""
        self._may_be_empty = actions.may_be_empty.repeat(actions.choice_sizes)

    def __call__(
        self, flags: Tensor | None, present: Mapping[int, Tensor]
    ) -> tuple[Tensor, Tensor | None]:
        """Return which outputs are illegal, and which belong to a token's choice that is empty.

        `present` goes by factor. Any other choice with no legal action keeps them all. Such masks
        come from padding, terminal observations and RLlib's dummy batch, and have to give finite
        numbers. The connectors report one from a live step.
        """
        actions = self._actions
        is_one_row = len(actions.factors) == 1 and not actions.per_token
        if flags is not None and not present and is_one_row:  # The usual case, quickly.
            return ~flags & flags.any(dim=-1, keepdim=True), None
        if flags is None:
            some = next(iter(present.values()))
            flags = some.new_ones(*some.shape[:-1], len(self._row_of_flag))
        legal = legal_flags(flags, actions, {}, torch.cat)
        if present:
            preferred = legal_flags(flags, actions, present, torch.cat)
            legal = preferred | (legal & ~self._any_in_row(preferred))
        has_any = self._any_in_row(legal)
        illegal = self._by_output(~legal & has_any)
        if not actions.per_token:
            return illegal, None
        return illegal, self._by_output(~has_any & constant(self._may_be_empty, flags.device))

    def _any_in_row(self, flags: Tensor) -> Tensor:
        if len(self._row_ends) == 1:
            return flags.any(dim=-1, keepdim=True).expand_as(flags)
        before = pad(flags.int().cumsum(-1, dtype=torch.int32), (1, 0))
        has_any = take(before, self._row_ends) > take(before, self._row_starts)
        return take(has_any, self._row_of_flag)

    def _by_output(self, flags: Tensor) -> Tensor:
        if not self._actions.gaussians:
            return flags
        return take(join([torch.zeros_like(flags[..., :1]), flags]), self._flag_of_output)


def is_in_range(logits: Tensor) -> bool:
    """Return whether `above_illegal` would change nothing."""
    return not logits.numel() or logits.detach().abs().amax().item() < -SUNKEN_LOGIT


def above_illegal(logits: Tensor, illegal: Tensor, actions: ActionLayout) -> Tensor:
    """Return the same choices, with every logit finite and above an illegal action's.

    A NaN gets here only in a row that RLlib made up, or in an export, where `Step` puts it back.
    """

    def lifted(places: NDArray[np.int64]) -> Tensor:
        rows = take(logits, places)
        is_void = take(illegal, places) | rows.isnan()
        rows = rows.masked_fill(is_void, -HIGHEST_LOGIT).clamp(-HIGHEST_LOGIT, HIGHEST_LOGIT)
        best = rows.detach().amax(dim=-2, keepdim=True)
        return torch.where(best < SUNKEN_LOGIT, rows - best, rows).clamp(min=LOWEST_LOGIT)

    pieces = [(group.outputs, lifted(group.outputs)) for group in actions.groups]
    for factor in actions.singles.values():
        places = np.arange(factor.start, factor.outputs.stop).reshape(factor.rows, -1).T.copy()
        pieces.append((places, lifted(places) if factor.is_choice else take(logits, places)))
    order = np.argsort(np.concatenate([places.ravel() for places, _ in pieces]))
    return take(join([rows.flatten(-2) for _, rows in pieces]), order)
