"""Checks that the lists of an observation agree, since `Pad` makes them all look equally long.

Each check takes one observation, or a batch of them, as arrays.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .actions import ActionLayout
from .errors import ZooError
from .masks import Mask
from .padding import PRESENT
from .parts import Part
from .tables import padded_entries


class Listed(NamedTuple):
    """An entry whose number of rows changes from step to step."""

    entry: str
    present: Part

    def flags(self, observation: Any) -> NDArray[Any]:
        """Return whether each row exists, along the last axis."""
        flags = np.asarray(self.present.pick(observation)) != 0
        return flags.reshape(*flags.shape[: flags.ndim - len(self.present.raw_shape)], -1)

    def length(self, observation: Any) -> NDArray[Any]:
        return np.asarray(self.flags(observation).sum(axis=-1))


class Pointer(NamedTuple):
    """The rows that a choice points to."""

    rows: Listed | None
    """None if they are always all there."""
    each: int
    """The number of actions for each row."""
    has_other_actions: bool


@dataclass(frozen=True)
class MaskList:
    """A list of flags in the mask. `Pad` fills it up with zeros, which forbid their actions."""

    flags: Listed
    pointer: Pointer | None
    other_lists: Sequence[Listed]
    """Where the choice does not point, the lists that it may be among."""
    items_per_value: float
    """The list's items for each value of the choice."""
    leading_items: float
    """Those of earlier choices, in a flat mask."""

    def require_flag_for_each(self, observation: Any, decides: Any = True) -> None:
        """Raise if the list's length does not fit the things that it flags."""
        length, limit = self.flags.length(observation), self.flags.present.raw_size
        # An empty list is an empty mask, and a full one has no padding.
        is_partial = (length > 0) & (length < limit) & decides
        pointer = self.pointer
        if pointer is None:
            counts = [other.length(observation) for other in self.other_lists]
            is_wrong = is_partial & bool(counts)
            for count in counts:
                is_wrong = is_wrong & (length < count)
            if is_wrong.any():
                found = self.other_lists[0].entry, counts[0][is_wrong][0]
                self._refuse(
                    length[is_wrong][0],
                    f"{found[0]!r} has {found[1]} rows",
                    "Give an item for each, with 0 for what is illegal.",
                )
        elif pointer.rows is None or pointer.has_other_actions:
            if is_partial.any():
                self._refuse(
                    length[is_partial][0],
                    f"the actions need {limit}",
                    "An action that stands for no row of a list needs its flag in a fixed place, "
                    "so give them all, with 0 for absent rows.",
                )
        else:
            count = pointer.rows.length(observation)
            wanted = np.asarray(self.leading_items + count * pointer.each * self.items_per_value)
            if (is_wrong := is_partial & ~np.isclose(length, wanted)).any():
                self._refuse(
                    length[is_wrong][0],
                    f"{pointer.rows.entry!r} has {count[is_wrong][0]} rows",
                    f"Give {wanted[is_wrong][0]:g}, with 0 for what is illegal.",
                )

    def _refuse(self, length: int, but: str, advice: str) -> None:
        raise ZooError(
            f"The mask {self.flags.entry!r} is a list of {length} items, but {but}. {advice}"
        )


@dataclass(frozen=True)
class GraphLists:
    """A graph whose nodes and edges are lists of their own."""

    links: Listed
    ends: Sequence[Part]
    nodes: Listed | None
    features: Listed | None

    def require_agreement(self, observation: Any) -> None:
        """Raise if a link names a node past the list's end, or has no features."""
        is_edge = self.links.flags(observation)
        if self.features:
            links, features = self.links.length(observation), self.features.length(observation)
            if (differ := links != features).any():
                raise ZooError(
                    f"{self.links.entry!r} lists {links[differ][0]} links, but "
                    f"{self.features.entry!r} has {features[differ][0]} rows. Give one row of "
                    "features for each link."
                )
        if not self.nodes:
            return
        count = self.nodes.length(observation)[..., None, None]
        for part in self.ends:
            ends = np.reshape(part.pick(observation), (*is_edge.shape, -1))
            if (is_missing := ((ends < 0) | (ends >= count)) & is_edge[..., None]).any():
                raise ZooError(
                    f"{self.nodes.entry!r} has {np.broadcast_to(count, ends.shape)[is_missing][0]} "
                    f"nodes, but a link in {self.links.entry!r} names node {ends[is_missing][0]}. "
                    "Number the nodes from 0, in the order of their rows."
                )


def mask_lists(
    mask: Mask, actions: ActionLayout, parts: Sequence[Part], pointers: Mapping[int, Pointer]
) -> Iterator[MaskList]:
    """Yield each list in the mask. `parts` are the observation's, and `pointers` go by factor."""
    if mask.flags_tokens:
        return
    by_name = {part.name: part for part in parts}
    lists = [Listed(entry, by_name[f"{entry}/{PRESENT}"]) for entry in padded_entries(parts)]
    others = [listed for listed in lists if not mask.holds(listed.present.path)]
    choices = [index for index, factor in enumerate(actions.factors) if factor.is_choice]
    owners = np.repeat(choices, actions.choice_sizes)
    end = 0
    for part in mask.parts:
        end += part.raw_size
        listed = next((listed for listed in lists if part.is_in(listed.entry)), None)
        if listed is None:
            continue
        # The padding comes last, and so falls to the choice that has the list's last flag.
        index = owners[end - 1] if mask.places is None else owners[mask.places == end - 1][0]
        factor, limit = actions.factors[index], listed.present.raw_size
        items_per_value = limit / part.raw_size
        if factor.parent is not None and part.raw_size > factor.width:  # It is a table.
            index, items_per_value = factor.parent, items_per_value * factor.width
        yield MaskList(
            listed,
            pointers.get(index),
            [other for other in others if other.present.raw_size == limit],
            items_per_value,
            limit - actions.factors[index].width * items_per_value,
        )
