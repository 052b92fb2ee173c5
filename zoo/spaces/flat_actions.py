"""The flat form in which a model draws each array of an action, whatever its shape and dtype."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from .parts import MOST_VALUES, Part, Space, parts_of

FEWER_OUTPUTS = (
    "With gymnasium.wrappers.TransformAction, offer a MultiDiscrete of a few smaller choices."
)
_CONVERT = "with the wrapper gymnasium.wrappers.TransformAction(env, convert, new_space)"


@dataclass(frozen=True)
class FlatPart(Part):
    """A part whose `space` is the flat form of the environment's."""

    given_shape: tuple[int, ...] = ()
    action_per: str | None = None

    def pick(self, value: Any) -> Any:
        array = super().pick(value)
        return array.reshape((*array.shape[: array.ndim - len(self.given_shape)], *self.raw_shape))


def flat_part(part: Part, normalize: bool = False) -> Part:
    """Return a part of an action as a Discrete, a 1-D MultiDiscrete, or a 1-D Box of floats.

    `normalize` is RLlib's `normalize_actions`, which adds an integer Box's lower bound itself.
    """
    space: Any = part.space
    flat: Space
    if isinstance(space, spaces.Discrete):
        return part
    if isinstance(space, spaces.MultiDiscrete) or is_continuous(space):
        if len(part.raw_shape) == 1:
            return part
        if part.is_categorical:
            flat = spaces.MultiDiscrete(part.counts, start=part.starts)
        else:
            flat = spaces.Box(space.low.ravel(), space.high.ravel(), dtype=space.dtype)
    elif isinstance(space, spaces.MultiBinary):
        flat = spaces.MultiDiscrete(np.full(part.raw_size, 2))
    elif isinstance(space, spaces.Box):
        flat = _as_choices(part, counts_from_zero=normalize and space.dtype != bool)
    else:
        raise ValueError(
            f"{action_label(part)} is a {type(space).__name__} space, in which no model can act. "
            f"Convert it {_CONVERT}: offer a Discrete, a MultiDiscrete or a Box."
        )
    return FlatPart(part.path, flat, part.is_previous, part.raw_shape)


def is_continuous(space: Any) -> bool:
    """Return whether it is a Box of floats. Each number of any other Box is a choice."""
    return isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)


def period_of(counts: Sequence[int]) -> int:
    """Return the fewest choices that make up these when repeated, as one unit's do a fleet's."""
    total = len(counts)
    fitting = (n for n in range(1, total) if not total % n and counts[n:] == counts[:-n])
    return next(fitting, max(total, 1))


def action_name(part: Part) -> str:
    """Return the name by which an option knows a part of the action."""
    return part.name if part.path else "action"


def action_label(part: Part) -> str:
    return f"The action entry {part.name!r}" if part.path else f"The action space {part.space}"


def require_few_logits(part: Part, logits: float) -> None:
    if logits > MOST_VALUES:
        raise ValueError(
            f"{action_label(part)} would need {logits:,.0f} logits, and the limit is "
            f"{MOST_VALUES:,}. {FEWER_OUTPUTS}"
        )


def require_flat(space: Space) -> None:
    """Refuse an action space that RLlib's own distributions, and so its old stack, get wrong."""
    for part in parts_of(space):
        if fix := _conversion(part):
            where = f" at {part.name!r}" if part.path else ""
            raise ValueError(
                f"RLlib's own distributions cannot sample the action space {part.space}{where} "
                f"rightly. Use a zoo model on the default stack, or convert it {_CONVERT}: {fix}."
            )


def is_flat(space: Space) -> bool:
    """Return whether RLlib's own distributions give actions of this space."""
    return not any(map(_conversion, parts_of(space)))


def _as_choices(part: Part, counts_from_zero: bool) -> Space:
    box: Any = part.space
    low, high = box.low.ravel(), box.high.ravel()
    if not box.is_bounded():
        raise ValueError(
            f"{action_label(part)} holds whole numbers, of which each is a choice among its "
            "values. Give it bounds, or declare it as floats and round them in the environment."
        )
    require_few_logits(part, (high.astype(float) - low + 1).sum())
    counts = high.astype(np.int64) - low.astype(np.int64) + 1
    starts = np.zeros_like(counts) if counts_from_zero else low.astype(np.int64)
    if not part.raw_shape:
        return spaces.Discrete(counts[0], start=starts[0])
    return spaces.MultiDiscrete(counts, start=starts)


def _conversion(part: Part) -> str | None:
    """Say how to convert a part that is not flat already, or does not start at 0."""
    if part.is_categorical:
        if part.starts.any():
            return "start it at 0, and add the offset in the wrapper"
        if len(part.raw_shape) > 1:
            return "offer a 1-D MultiDiscrete, and reshape the action in the wrapper"
    elif isinstance(part.space, spaces.MultiBinary):
        return f"offer MultiDiscrete([2] * {part.size})"
    elif not isinstance(part.space, spaces.Box):
        return "offer a Discrete, a MultiDiscrete or a 1-D Box"
    elif not is_continuous(part.space):
        return "offer a MultiDiscrete in place of a Box of integers"
    elif len(part.raw_shape) != 1:
        return f"offer a Box of shape ({part.size},), and reshape the action in the wrapper"
    return None
