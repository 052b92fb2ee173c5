"""The option `action_per`: an action for each row, node or cell, from one head that all share."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import mul
from typing import Any

import torch
from torch import Tensor

from ..layers.tokens import presence
from ..spaces.actions import FIXED_LOGIT, ActionLayout
from ..spaces.flat_actions import action_label
from ..spaces.masks import Mask
from ..spaces.tables import Table
from ..suggestions import suggest
from .actions import Actions
from .constants import constant
from .masks import read_mask

Grids = Mapping[str, tuple[int, ...]]
"""By entry, the axes along which its tokens lie."""


def require_token_fit(layout: ActionLayout, grids: Grids) -> None:
    """Refuse a part of the action whose numbers cannot go to its entry's tokens, in order."""
    for index, entry in layout.per_token.items():
        given, part = layout.given_parts[index], layout.parts[index]
        has = f"{action_label(given)} has the shape {list(given.raw_shape)}"
        if entry not in grids:
            tables = {name: list(grid) for name, grid in grids.items()}
            hint = (
                f"{suggest(entry, grids)} Their shapes are {tables}." if grids else "It has none."
            )
            raise ValueError(
                f"action_per names {entry!r}, which is no table that the actor reads. {has}. {hint}"
            )
        if not given.raw_shape:
            raise ValueError(
                f"{has}, and action_per needs an array, such as a MultiDiscrete. For one choice "
                f"among the things in {entry!r}, give points_to instead."
            )
        grid, count = grids[entry], math.prod(grids[entry])
        if not _lies_along(given.raw_shape, grid):
            raise ValueError(
                f"{has}, which does not divide among the {count} tokens of {entry!r}, of the shape "
                f"{list(grid)}. Give each equally many numbers, flat or with that shape first."
                if given.raw_size % count
                else f"{has}, but must list the tokens of {entry!r} in their order. Make it flat, "
                f"or give it their shape first, which is {list(grid)}."
            )
        choices = part.counts.reshape(count, -1)
        if (choices != choices[:1]).any():
            raise ValueError(
                f"{has}, and gives the tokens of {entry!r} different numbers of values. One head "
                "serves them all, so give each the most, and forbid the rest in a mask."
            )


def _lies_along(shape: Sequence[int], grid: Sequence[int]) -> bool:
    """Return whether an array lists the tokens in order: flat, or along its leading axes."""
    count = math.prod(grid)
    if len(shape) == 1:
        return shape[0] % count == 0
    return tuple(shape[: len(grid)]) == tuple(grid) or shape[0] % count == 0


class TokenActions:
    """Gives a fixed action to each token that is absent, or whose whole mask is empty."""

    def __init__(self, actions: Actions, grids: Grids, tables: Sequence[Table]) -> None:
        self._actions = actions
        self._counts = {entry: math.prod(grids[entry]) for entry in actions.per_token.values()}
        self._present = {table.entry: table.present for table in tables if table.present}
        if actions.mask:
            self._require_mask_fit(actions.mask)

    def fix_idle(self, logits: Tensor, observation: Any, x: dict[str, Tensor]) -> Tensor:
        """Return the logits with fixed ones in place of the idle tokens'."""
        actions, pieces = self._actions, []
        idle = {entry: self._idle(entry, logits, observation, x) for entry in self._counts}
        if all(flags is None for flags in idle.values()):
            return logits
        fixed = constant(actions.fixed_logits, logits.device)
        for index, (part, outputs) in enumerate(zip(actions.parts, actions.outputs, strict=True)):
            piece = logits[..., outputs]
            if index in actions.per_token and (flags := idle[actions.per_token[index]]) is not None:
                # A Box has all its means, and then all its spreads.
                shape = piece.shape[-1] // part.size, flags.shape[-1], -1
                instead, by_token = (torch.unflatten(x, -1, shape) for x in (fixed[outputs], piece))
                piece = torch.where(flags[..., None, :, None], instead, by_token).flatten(-3)
            pieces.append(piece)
        return torch.cat(pieces, dim=-1)

    def _idle(
        self, entry: str, logits: Tensor, observation: Any, x: dict[str, Tensor]
    ) -> Tensor | None:
        actions, flags = self._actions, self._present.get(entry)
        idle = None if flags is None else ~presence(flags, x)
        indices = [index for index, name in actions.per_token.items() if name == entry]
        choices = [index for index in indices if actions.parts[index].is_categorical]
        if actions.mask and actions.mask.flags_tokens:
            is_empty = ~read_mask(actions.mask, observation, logits.dim() - 1)
        elif actions.mask and 0 < len(choices) < len(indices):
            # The mask has fixed the choices by now, and a token's Box has to follow them.
            shape = self._counts[entry], -1
            rows = [torch.unflatten(logits[..., actions.outputs[i]], -1, shape) for i in choices]
            is_empty = torch.cat(rows, dim=-1).amax(-1) == FIXED_LOGIT
        else:
            return idle
        return is_empty if idle is None else idle | is_empty

    def _require_mask_fit(self, mask: Mask) -> None:
        """Refuse a mask whose flags do not lie token by token."""
        for index, entry in self._actions.per_token.items():
            count, size = self._counts[entry], self._actions.parts[index].size
            if mask.flags_tokens and mask.choice_sizes != [count]:
                raise ValueError(
                    f"The actions are continuous, so the mask {mask.name!r} needs one flag for "
                    f"each of the {count} tokens of {entry!r}. It has {mask.choice_sizes[0]}."
                )
            for part in [] if mask.flags_tokens else mask.parts:
                leading = [*accumulate(part.raw_shape[:-1], mul)]
                if part.raw_size == size and leading and all(n % count for n in leading):
                    raise ValueError(
                        f"The mask {part.name!r} has the shape {list(part.raw_shape)}, but must "
                        f"list the {count} tokens of {entry!r} first, and then each one's flags."
                    )
