"""Where each piece of an action lies among a policy's outputs."""

from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from .parts import MOST_VALUES, Part, Space, parts_of

LOG_STD_LIMIT = 20.0

# Low enough for a probability of exactly 0. With -inf the entropy and KL terms are 0 * inf,
# and the lowest float overflows once RLlib adds log-probabilities or scales them.
ILLEGAL_LOGIT = -1e9
# A legal action's logit stays above that. If even the best is under `SUNKEN_LOGIT`, all are lifted.
LOWEST_LOGIT = -9.5e8
SUNKEN_LOGIT = -9e8
HIGHEST_LOGIT = 1e38

FEWER_OUTPUTS = (
    "With gymnasium.wrappers.TransformAction, offer a MultiDiscrete of a few smaller choices."
)


@dataclass(frozen=True)
class Factor:
    """One independent draw: a choice among `size` logits, or a Gaussian's means and log-stds."""

    start: int
    size: int
    is_choice: bool

    @property
    def outputs(self) -> slice:
        return slice(self.start, self.start + self.size)


class ActionLayout:
    """The layout that RLlib's action distributions expect, on both stacks."""

    def __init__(self, space: Space, check: bool = True) -> None:
        self.space = space
        self.parts = parts_of(space)
        self.factors: list[Factor] = []
        self.num_outputs = 0
        for part in self.parts:
            if check:
                _require_samplable(part)
                _require_buildable(part)
            for size in part.counts.tolist() if part.is_categorical else [2 * part.size]:
                self.factors.append(Factor(self.num_outputs, size, part.is_categorical))
                self.num_outputs += size
        self.choices = [factor for factor in self.factors if factor.is_choice]
        self.choice_sizes = [choice.size for choice in self.choices]
        self.gaussians = [factor for factor in self.factors if not factor.is_choice]
        self.limits = np.full(self.num_outputs, np.inf, np.float32)
        """How far from zero each output may be."""
        for gaussian in self.gaussians:
            self.limits[gaussian.outputs][gaussian.size // 2 :] = LOG_STD_LIMIT


def _require_buildable(part: Part) -> None:
    if part.is_categorical and part.size > MOST_VALUES:
        raise ValueError(
            f"{action_label(part)} would need {part.size:,} logits, and the limit is "
            f"{MOST_VALUES:,}. {FEWER_OUTPUTS}"
        )


def action_label(part: Part) -> str:
    return f"The action entry {part.name!r}" if part.path else f"The action space {part.space}"


def _require_samplable(part: Part) -> None:
    space = part.space
    if part.is_categorical:
        if part.starts.any():
            fix = "start it at 0, and add the offset in the wrapper"
        elif len(part.raw_shape) > 1:
            fix = "offer a 1-D MultiDiscrete, and reshape the action in the wrapper"
        else:
            return
    elif isinstance(space, spaces.MultiBinary):
        fix = f"offer MultiDiscrete([2] * {part.size})"
    elif not isinstance(space, spaces.Box):
        fix = "offer a Discrete, a MultiDiscrete or a 1-D Box"
    elif space.dtype is None or space.dtype.kind != "f":
        fix = "offer a MultiDiscrete in place of a Box of integers"
    elif len(part.raw_shape) != 1:
        fix = f"offer a Box of shape ({part.size},), and reshape the action in the wrapper"
    else:
        return
    where = f" at {part.name!r}" if part.path else ""
    raise ValueError(
        f"RLlib cannot sample the action space {space}{where} rightly. Convert it with the "
        f"wrapper gymnasium.wrappers.TransformAction(env, convert, new_space): {fix}."
    )
