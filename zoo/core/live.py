"""Checks an observation that has just come from the environment.

A step cannot do it: RLlib's batches also hold padding and last observations, which leave no action.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ..spaces.errors import ZooError
from ..spaces.lists import Listed, Pointer, mask_lists
from ..spaces.masks import leaves_an_action
from ..spaces.parts import Path
from .gates import needs_decision, read_gate
from .layout import Layout
from .ranges import range_fault


class LiveCheck:
    """Checks an observation that has just come from the environment, for one model."""

    def __init__(self, layout: Layout) -> None:
        self._actions, self._gate, mask = layout.actions, layout.gate, layout.actions.mask
        # Each step checks the others in full.
        self._ranges = [x for x in layout.ranges if not (x.suits_any_batch and x.holds_zero)]
        pointers = _pointers(layout)
        self._pointers = {index: pointer for index, pointer in pointers.items() if pointer.rows}
        self._mask_lists = (
            [*mask_lists(mask, layout.actions, layout.observation_parts, pointers)] if mask else []
        )
        self._graphs = [*{x.lists.links.entry: x.lists for x in layout.links if x.lists}.values()]
        self.is_needed = bool(mask or self._ranges or self._pointers or self._graphs)

    def one(self, observation: Any, unread: Collection[Path] = ()) -> None:
        """Raise if one observation is faulty, or leaves no action where the agent must decide."""
        self._require_valid(observation, 0, unread)
        mask = self._actions.mask
        if not ((mask or self._pointers) and needs_decision(self._gate, observation)):
            return
        for mask_list in self._mask_lists:
            mask_list.require_flag_for_each(observation)
        if mask:
            mask.require_legal_action(observation)
        if self._pointers:
            self._require_present_choice(observation)

    def batch(self, observations: Any, unread: Collection[Path] = ()) -> None:
        """Raise if any row is faulty. One that leaves no action may be an episode's last."""
        self._require_valid(observations, 1, unread)
        for mask_list in self._mask_lists:
            decides = read_gate(self._gate, observations, 1).numpy() if self._gate else True
            mask_list.require_flag_for_each(observations, decides)

    def _require_valid(self, observation: Any, batch_axes: int, unread: Collection[Path]) -> None:
        if self._ranges:
            ranges = [allowed for allowed in self._ranges if allowed.part.path not in unread]
            if complaint := range_fault(ranges, observation, batch_axes, has_padding=False):
                raise ZooError(complaint)
        for graph in self._graphs:
            if graph.links.present.path not in unread:
                graph.require_agreement(observation)

    def _require_present_choice(self, observation: Any) -> None:
        actions, mask = self._actions, self._actions.mask
        present, counts = {}, []
        for index, (rows, each, _) in self._pointers.items():
            assert rows
            flags = rows.flags(observation)
            present[index] = np.ones(actions.factors[index].width, bool)
            present[index][: len(flags) * each] = flags.repeat(each)
            counts.append((rows.entry, flags))
        allowed = mask.flags(observation) if mask else np.ones(sum(actions.choice_sizes), bool)
        if leaves_an_action(allowed, actions, present).all():
            return
        rows_of = " and ".join(f"{entry!r} has {flags.sum()} present" for entry, flags in counts)
        cause = f"{mask.name!r} allows only absent rows" if mask else "all rows are absent"
        raise ZooError(
            f"The environment left no action: {cause} ({rows_of}), and the episode is not over. "
            "Keep one action legal, such as a pass after the rows' actions, or end the episode "
            "on that step."
        )


def _pointers(layout: Layout) -> Mapping[int, Pointer]:
    """Return what each choice points to, by the index of its factor."""
    lists = {x.entry: Listed(x.entry, x.present) for x in layout.tables if x.present}
    return {
        index: Pointer(lists.get(first.entry or ""), first.each, bool(others))
        for index, (first, *others) in layout.pointers.items()
    }
