"""Where each piece of an action lies among a policy's outputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from gymnasium import spaces

from ..suggestions import suggest
from .parts import MOST_VALUES, Part, Space, parts_of, path_name, walk

LOG_STD_LIMIT = 20.0

# Low enough for a probability of exactly 0. With -inf the entropy and KL terms are 0 * inf,
# and the lowest float overflows once RLlib adds log-probabilities or scales them.
ILLEGAL_LOGIT = -1e9
# A legal action's logit stays above that. If even the best is under `SUNKEN_LOGIT`, all are lifted.
LOWEST_LOGIT = -9.5e8
SUNKEN_LOGIT = -9e8
HIGHEST_LOGIT = 1e38

# RLlib stores every output of every step: at this size, a batch of 4,000 holds 1 GiB of them.
LARGEST_TABLE = 2**16

FEWER_OUTPUTS = (
    "With gymnasium.wrappers.TransformAction, offer a MultiDiscrete of a few smaller choices."
)


DependsOn = Mapping[str | int, str | int]


class BoxOutputs:
    """Declares the outputs that a Box's distribution needs. The defaults are RLlib's Gaussian's."""

    requirement = "a Box"
    """The spaces that `fits` takes, in words."""

    @classmethod
    def fits(cls, box: spaces.Box) -> bool:
        """Return whether it can draw for this Box. Any other Box gets a Gaussian."""
        return True

    @classmethod
    def num_outputs(cls, size: int) -> int:
        """Return how many outputs it needs for a Box of `size` numbers."""
        return 2 * size

    @classmethod
    def limits(cls, size: int) -> list[float]:
        """Return how far from zero each output may be."""
        return [np.inf] * size + [LOG_STD_LIMIT] * size


@dataclass(frozen=True)
class Factor:
    """One draw: a choice among logits, or all the numbers of a Box.

    One that depends on a choice has a table of outputs, with a row for each value of that choice.
    """

    start: int
    size: int
    is_choice: bool
    distribution: type[BoxOutputs] | None = None
    """None for what RLlib would draw from: a categorical or a Gaussian."""
    parent: int | None = None
    """The index of the factor that it depends on."""
    rows: int = 1

    @property
    def outputs(self) -> slice:
        return slice(self.start, self.start + self.size)

    @property
    def width(self) -> int:
        return self.size // self.rows


class ActionLayout:
    """The factors of an action space, and where each one's outputs lie.

    With no `depends_on` and no `distribution` it is the layout that RLlib expects, on both stacks.
    """

    def __init__(
        self,
        space: Space,
        check: bool = True,
        depends_on: DependsOn | None = None,
        distribution: type[BoxOutputs] | None = None,
    ) -> None:
        self.space = space
        self.parts = parts_of(space)
        if check:
            for part in self.parts:
                _require_samplable(part)
                _require_buildable(part)
        kinds = [_distribution_for(part, distribution) for part in self.owners]
        widths = [width for part in self.parts for width in _widths(part, distribution)]
        parents = self._parents(depends_on or {})
        self.factors: list[Factor] = []
        self.num_outputs = 0
        for index, (part, width) in enumerate(zip(self.owners, widths, strict=True)):
            rows = widths[parents[index]] if index in parents else 1
            kind = part.is_categorical, kinds[index]
            self.factors.append(
                Factor(self.num_outputs, rows * width, *kind, parents.get(index), rows)
            )
            self.num_outputs += rows * width
        self._require_usable(distribution)
        self.choices = [factor for factor in self.factors if factor.is_choice]
        self.choice_sizes = [choice.size for choice in self.choices]
        self.gaussians = [factor for factor in self.factors if not factor.is_choice]
        """The factors of Boxes, whatever their distribution."""
        self.limits = np.full(self.num_outputs, np.inf, np.float32)
        """How far from zero each output may be."""
        for factor, part in zip(self.factors, self.owners, strict=True):
            if not factor.is_choice:
                limits = (factor.distribution or BoxOutputs).limits(part.size)
                self.limits[factor.outputs] = limits * factor.rows

    @cached_property
    def owners(self) -> list[Part]:
        """Each factor's part."""
        return [part for part in self.parts for _ in _widths(part)]

    @cached_property
    def names(self) -> list[str]:
        """Each factor's. A component of a MultiDiscrete goes by its index."""
        paths = [
            (*part.path, index) if isinstance(part.space, spaces.MultiDiscrete) else part.path
            for part in self.parts
            for index in range(len(_widths(part)))
        ]
        return [path_name(path) if path else "action" for path in paths]

    @cached_property
    def order(self) -> list[int]:
        """The factors' indices, each after the one that it depends on."""
        if not self.has_tables:
            return [*range(len(self.factors))]
        earlier = {index: {f.parent} - {None} for index, f in enumerate(self.factors)}
        return [*TopologicalSorter[Any](earlier).static_order()]

    @cached_property
    def has_tables(self) -> bool:
        return any(factor.parent is not None for factor in self.factors)

    @cached_property
    def is_rllibs(self) -> bool:
        """Whether RLlib's own distributions read its outputs rightly."""
        return not (self.has_tables or any(factor.distribution for factor in self.factors))

    def named(self, name: str | int, option: str) -> list[int]:
        """Return the factors' indices in the part of the action that an option has named."""
        found = [
            i
            for i, factor_name in enumerate(self.names)
            if f"{factor_name}/".startswith(f"{name}/")
        ]
        if not found:
            raise ValueError(
                f"{option} names {name!r}, which is no part of the action {self.space}. "
                f"{suggest(str(name), self.names)}"
            )
        return found

    def one_choice(self, name: str | int, option: str) -> int:
        index, *others = self.named(name, option)
        if others or not self.owners[index].is_categorical:
            choices = [
                factor_name
                for factor_name, part in zip(self.names, self.owners, strict=True)
                if part.is_categorical
            ]
            raise ValueError(
                f"{option} needs {name!r} to be one discrete choice. Those of the action "
                f"{self.space} are: {', '.join(choices) or 'none'}."
            )
        return index

    def _parents(self, depends_on: DependsOn) -> dict[int, int]:
        return {
            index: self.one_choice(earlier, "depends_on")
            for later, earlier in depends_on.items()
            for index in self.named(later, "depends_on")
        }

    def _require_usable(self, distribution: type[BoxOutputs] | None) -> None:
        if distribution and not any(factor.distribution for factor in self.factors):
            raise ValueError(
                f"action_distribution={distribution.__name__.lower()!r} needs "
                f"{distribution.requirement}, and the action {self.space} has none. Give it "
                "bounds, or remove that option."
            )
        try:
            tables = [index for index in self.order if self.factors[index].parent is not None]
        except CycleError as error:
            circle = " -> ".join(self.names[index] for index in error.args[1])
            raise ValueError(
                f"depends_on goes in a circle, {circle}: let one of them be drawn first."
            ) from None
        for index in tables:
            if (factor := self.factors[index]).size > LARGEST_TABLE:
                raise ValueError(
                    f"depends_on would give {self.names[index]!r} a table of {factor.rows:,} by "
                    f"{factor.width:,} outputs, and the limit is {LARGEST_TABLE:,} in all. Have "
                    "the environment ask for the two parts in two steps."
                )


def is_scaled(box: spaces.Box) -> bool:
    """Return whether RLlib's `normalize_actions` maps -1 to 1 onto this Box, and clips to it."""
    return box.is_bounded() and box.dtype in (np.float32, np.float64)


def has_unscaled_bounds(space: Space) -> bool:
    """Return whether `normalize_actions` would let a sample pass a bound, as of Box(0, inf)."""
    return any(
        isinstance(box, spaces.Box)
        and np.issubdtype(box.dtype, np.floating)
        and (box.bounded_below | box.bounded_above).any()
        and not is_scaled(box)
        for _, box in walk(space)
    )


def _distribution_for(part: Part, chosen: type[BoxOutputs] | None) -> type[BoxOutputs] | None:
    fits = chosen and isinstance(part.space, spaces.Box) and chosen.fits(part.space)
    return chosen if fits else None


def _widths(part: Part, chosen: type[BoxOutputs] | None = None) -> list[int]:
    """Return the number of outputs for each of the part's factors."""
    if part.is_categorical:
        return part.counts.tolist()
    return [(_distribution_for(part, chosen) or BoxOutputs).num_outputs(part.size)]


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
