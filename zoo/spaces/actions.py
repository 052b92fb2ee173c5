"""Where each piece of an action lies among a policy's outputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from ..suggestions import suggest
from .flat_actions import action_name, flat_part, is_flat, require_few_logits
from .parts import Part, Space, parts_of, path_name, walk

LOG_STD_LIMIT = 20.0

# Low enough for a probability of exactly 0. With -inf the entropy and KL terms are 0 * inf,
# and the lowest float overflows once RLlib adds log-probabilities or scales them.
ILLEGAL_LOGIT = -1e9
# A legal action's logit stays above that. If even the best is under `SUNKEN_LOGIT`, all are lifted.
LOWEST_LOGIT = -9.5e8
SUNKEN_LOGIT = -9e8
HIGHEST_LOGIT = 1e38
# The logit of an idle token's fixed value. It marks the choice as one that adds nothing to a loss.
FIXED_LOGIT = -9.6e8

# RLlib stores every output of every step: at this size, a batch of 4,000 holds 1 GiB of them.
LARGEST_TABLE = 2**16

DependsOn = Mapping[str | int, str | int]
ActionPer = str | Mapping[str | int, str]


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


class ChoiceGroup(NamedTuple):
    """Independent choices with equally many values, which are worked on all at once."""

    choices: NDArray[np.int64]
    """Their places among all the choices."""
    outputs: NDArray[np.int64]
    """The places of their logits, with a row for each value and a column for each choice."""


class ActionLayout:
    """The factors of an action space, and where each one's outputs lie.

    With no further arguments, a flat space has the layout that RLlib expects, on both stacks.
    """

    def __init__(
        self,
        space: Space,
        check: bool = True,
        depends_on: DependsOn | None = None,
        distribution: type[BoxOutputs] | None = None,
        action_per: ActionPer | None = None,
        normalize: bool = False,
    ) -> None:
        """Lay out a space. Without `check`, it may be any space, and its parts stay as they are."""
        self.space, self.normalize = space, normalize
        self.parts = self.given_parts = parts_of(space)
        """`parts` are flat, and `given_parts` as the environment has them."""
        if check:
            self.parts = [flat_part(part, normalize) for part in self.parts]
            for part, given in zip(self.parts, self.given_parts, strict=True):
                require_few_logits(given, part.counts.sum(dtype=float))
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
        self.per_token = self._per_token(action_per or {})
        """By the index of each part that has an action for each token: the tokens' entry."""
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
    def outputs(self) -> list[slice]:
        """Each part's."""
        firsts = [*accumulate((len(_widths(part)) for part in self.parts), initial=0)]
        starts = [*(factor.start for factor in self.factors), self.num_outputs]
        return [slice(starts[first], starts[end]) for first, end in pairwise(firsts)]

    @cached_property
    def is_per_token(self) -> list[bool]:
        """For each factor, whether it belongs to a token."""
        return [i in self.per_token for i, part in enumerate(self.parts) for _ in _widths(part)]

    @cached_property
    def singles(self) -> dict[int, Factor]:
        """The factors that are in no group, by index, each after the one that it depends on."""
        parents = {factor.parent for factor in self.factors}
        earlier = {
            index: {factor.parent} - {None}
            for index, factor in enumerate(self.factors)
            if not factor.is_choice or factor.parent is not None or index in parents
        }
        return {i: self.factors[i] for i in TopologicalSorter[Any](earlier).static_order()}

    @cached_property
    def choice_places(self) -> dict[int, int]:
        """By the index of each factor that is a choice: its place among the choices."""
        indices = (index for index, factor in enumerate(self.factors) if factor.is_choice)
        return {index: place for place, index in enumerate(indices)}

    @cached_property
    def linked(self) -> dict[int, int]:
        """Those of `choice_places` that are among the `singles`, in the order of these."""
        return {i: self.choice_places[i] for i in self.singles if i in self.choice_places}

    @cached_property
    def groups(self) -> list[ChoiceGroup]:
        by_width: dict[int, list[int]] = {}
        for index, place in self.choice_places.items():
            if index not in self.linked:
                by_width.setdefault(self.factors[index].width, []).append(place)
        starts = np.array([choice.start for choice in self.choices])
        return [
            ChoiceGroup(np.array(places), starts[places] + np.arange(width)[:, None])
            for width, places in by_width.items()
        ]

    @cached_property
    def choice_order(self) -> NDArray[np.int64]:
        """Where each choice lies among those of the `groups` and then the `linked`."""
        places = [place for group in self.groups for place in group.choices]
        return np.argsort([*places, *self.linked.values()])

    @cached_property
    def flag_starts(self) -> NDArray[np.int64]:
        """Where each choice starts among one flag for each logit, and where the last one ends."""
        return np.cumsum([0, *self.choice_sizes])

    @cached_property
    def may_be_empty(self) -> NDArray[np.bool_]:
        """For each choice, whether its mask may allow nothing, as a token's may."""
        return np.array([self.is_per_token[index] for index in self.choice_places], bool)

    @cached_property
    def has_tables(self) -> bool:
        return any(factor.parent is not None for factor in self.factors)

    @cached_property
    def is_rllibs(self) -> bool:
        """Whether RLlib's own distributions read its outputs rightly, and give its actions."""
        has_own = any(factor.distribution for factor in self.factors)
        return is_flat(self.space) and not (self.has_tables or has_own or self.per_token)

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

    def _per_token(self, action_per: ActionPer) -> dict[int, str]:
        names = [action_name(part) for part in self.parts]
        if isinstance(action_per, str):
            arrays = [name for name, part in zip(names, self.parts, strict=True) if part.raw_shape]
            if len(names) > 1 and len(arrays) != 1:
                raise ValueError(
                    f"action_per={action_per!r} does not say which part of the action "
                    f"{self.space} is meant. Give a dict by action part, with keys from {names}."
                )
            action_per = {(arrays or names)[0]: action_per}
        found: dict[int, str] = {}
        for key, entry in action_per.items():
            inside = [i for i, name in enumerate(names) if f"{name}/".startswith(f"{key}/")]
            if not inside:
                raise ValueError(
                    f"action_per names {key!r}, which is no array of the action {self.space}. "
                    f"{suggest(str(key), names)}"
                )
            found |= dict.fromkeys(inside, entry)
        return found

    def _require_usable(self, distribution: type[BoxOutputs] | None) -> None:
        if distribution and not any(factor.distribution for factor in self.factors):
            raise ValueError(
                f"action_distribution={distribution.__name__.lower()!r} needs "
                f"{distribution.requirement}, and the action {self.space} has none. Give it "
                "bounds, or remove that option."
            )
        try:
            tables = [index for index, factor in self.singles.items() if factor.parent is not None]
        except CycleError as error:
            circle = " -> ".join(self.names[index] for index in error.args[1])
            raise ValueError(
                f"depends_on goes in a circle, {circle}: let one of them be drawn first."
            ) from None
        for index in tables:
            if self.is_per_token[index] or self.is_per_token[self.factors[index].parent or 0]:
                raise ValueError(
                    f"depends_on links {self.names[index]!r} with an action for each token, whose "
                    "numbers are all drawn at once. Take it out of depends_on, or of action_per."
                )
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
