"""Takes illegal actions out of the logits."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ..layers.inputs import as_vector, join
from ..spaces.actions import HIGHEST_LOGIT, LOWEST_LOGIT, SUNKEN_LOGIT, ActionLayout
from ..spaces.errors import ZooError
from ..spaces.masks import Mask, legal_tables
from .constants import constant
from .distribution import table_of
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


def illegal_outputs(
    flags: Tensor | None, present: Mapping[int, Tensor], actions: ActionLayout
) -> Tensor:
    """Return which logits the mask forbids, or are absent tokens'. `present` goes by factor.

    A choice with no legal action keeps them all. Empty masks come from padding, terminal
    observations and RLlib's dummy batch, and have to give finite numbers. The connectors report
    one from a live step, and so they do a mask that allows only absent tokens.
    """
    if flags is not None and not present and len(actions.factors) == 1:  # The usual case, quickly.
        return ~flags & flags.any(dim=-1, keepdim=True)
    if flags is None:
        some = next(iter(present.values()))
        flags = some.new_ones(*some.shape[:-1], sum(actions.choice_sizes))
    allowed = legal_tables(flags, actions)
    preferred = legal_tables(flags, actions, present) if present else {}
    illegal = []
    for index, factor in enumerate(actions.factors):
        if factor.is_choice:
            legal = allowed[index]
            if present:
                has_any = preferred[index].any(dim=-1, keepdim=True)
                legal = preferred[index] | (legal & ~has_any)
            illegal.append((~legal & legal.any(dim=-1, keepdim=True)).flatten(-2))
        else:
            illegal.append(flags.new_zeros(*flags.shape[:-1], factor.size))
    return join(illegal)


def is_in_range(logits: Tensor) -> bool:
    """Return whether `above_illegal` would change nothing."""
    return not logits.numel() or logits.detach().abs().amax().item() < -SUNKEN_LOGIT


def above_illegal(logits: Tensor, illegal: Tensor, actions: ActionLayout) -> Tensor:
    """Return the same choices, with every logit finite and above an illegal action's.

    A NaN gets here only in a row that RLlib made up, or in an export, where `Step` puts it back.
    """
    pieces = []
    for factor in actions.factors:
        piece = table_of(factor, logits)
        if factor.is_choice:
            is_void = table_of(factor, illegal) | piece.isnan()
            piece = piece.masked_fill(is_void, -HIGHEST_LOGIT).clamp(-HIGHEST_LOGIT, HIGHEST_LOGIT)
            best = piece.detach().amax(dim=-1, keepdim=True)
            piece = torch.where(best < SUNKEN_LOGIT, piece - best, piece).clamp(min=LOWEST_LOGIT)
        pieces.append(piece.flatten(-2))
    return join(pieces)
