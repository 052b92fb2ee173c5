"""Replay buffers that keep their steps in flat arrays, and give the learner a ready batch.

RLlib's make two episode objects for each step that they sample, and its connectors take those
apart again. These draw by the same rules, and give the same columns.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import tree
from numpy.typing import NDArray
from ray.rllib.core.columns import Columns
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils import force_list
from ray.rllib.utils.spaces.space_utils import batch as stack

from ...spaces.errors import ZooError

Slots = NDArray[np.int64]
NStep = int | tuple[int, int]

_NONE = -1
_NEXT = "next_slot"
_LOWEST_PRIORITY = 1e-12
_MOST_DRAWS = 2**13


class _Tail(NamedTuple):
    """What follows the last step that the buffer has of an episode."""

    episode_id: str
    observation: list[NDArray[Any]]


class FlatReplay:
    """A ring of the latest steps, sampled uniformly.

    A step holds its own observation and the slot of the next step, so an image is stored once.
    """

    def __init__(self, capacity: int, seed: int | None = None) -> None:
        self.capacity, self.rng = int(capacity), np.random.default_rng(seed)
        self._added = self._sampled = 0
        self._rows: dict[str, list[NDArray[Any]]] = {}
        """Each column's arrays: one for each leaf of its `_structures` entry."""
        self._structures: dict[str, Any] = {}
        self._tails: dict[int, _Tail] = {}
        self._open_slots: dict[str, int] = {}
        """The last slot of each episode that goes on."""

    def __len__(self) -> int:
        return min(self._added, self.capacity)

    def get_num_timesteps(self) -> int:
        return len(self)

    def get_added_timesteps(self) -> int:
        return self._added

    def get_sampled_timesteps(self) -> int:
        return self._sampled

    def add(self, episodes: list[SingleAgentEpisode] | SingleAgentEpisode) -> None:
        """Store chunks of episodes. A chunk continues the one before it that has its ID."""
        for chunk in force_list(episodes):
            for start in range(0, len(chunk), self.capacity):
                end = min(start + self.capacity, len(chunk))
                self._add(chunk if end - start == len(chunk) else chunk[start:end])

    def sample(
        self, num_items: int, n_step: NStep = 1, gamma: float = 0.99, beta: float = 0.0
    ) -> dict[str, Any]:
        """Return a batch's columns. A pair as `n_step` is a range, without its upper end."""
        slots, lengths, weights = self._draw(num_items, n_step, beta)
        self._sampled += num_items
        windows = self._windows(slots, lengths)
        lengths = (windows != _NONE).sum(0)
        lasts = windows[lengths - 1, np.arange(num_items)]
        rewards = np.where(windows != _NONE, self._rows[Columns.REWARDS][0][windows], 0)
        return {
            Columns.OBS: self._read(Columns.OBS, slots),
            Columns.NEXT_OBS: self._observations_after(lasts),
            Columns.ACTIONS: self._read(Columns.ACTIONS, slots),
            Columns.REWARDS: (gamma ** np.arange(len(windows)) @ rewards).astype(np.float32),
            Columns.TERMINATEDS: self._read(Columns.TERMINATEDS, lasts),
            Columns.TRUNCATEDS: self._read(Columns.TRUNCATEDS, lasts),
            "n_step": lengths,
            "weights": weights.astype(np.float32),
        }

    def _draw(self, count: int, n_step: NStep, beta: float) -> tuple[Slots, Slots, NDArray[Any]]:
        """Return the slots, the number of steps to look ahead from each, and their weights."""
        slots = self.rng.integers(len(self), size=count)
        return slots, self._lengths(count, n_step), np.ones(count)

    def _lengths(self, count: int, n_step: NStep) -> Slots:
        if isinstance(n_step, tuple):
            return self.rng.integers(*n_step, size=count)
        return np.full(count, n_step)

    def _windows(self, slots: Slots, lengths: Slots) -> Slots:
        """Return the slots of each window's steps, as [step, window]. A shorter one has gaps."""
        steps, following = [slots], self._rows[_NEXT][0]
        for index in range(1, lengths.max()):
            goes_on = (steps[-1] != _NONE) & (index < lengths)
            steps.append(np.where(goes_on, following[steps[-1]], _NONE))
        return np.array(steps)

    def _read(self, column: str, slots: Slots) -> Any:
        return self._nested(column, [array[slots] for array in self._rows[column]])

    def _nested(self, column: str, leaves: list[NDArray[Any]]) -> Any:
        structure = self._structures[column]
        return leaves[0] if structure is None else tree.unflatten_as(structure, leaves)

    def _observations_after(self, slots: Slots) -> Any:
        following = self._rows[_NEXT][0][slots]
        leaves = [array[following] for array in self._rows[Columns.OBS]]
        for row in np.flatnonzero(following == _NONE):
            for leaf, value in zip(leaves, self._tails[slots[row]].observation, strict=True):
                leaf[row] = value
        return self._nested(Columns.OBS, leaves)

    def _add(self, chunk: SingleAgentEpisode) -> Slots:
        count = len(chunk)
        slots = np.arange(self._added, self._added + count) % self.capacity
        self._added += count
        for slot in slots.tolist():
            self._forget_tail(slot)
        if (before := self._open_slots.get(chunk.id_)) is not None:
            self._forget_tail(before)
            self._rows[_NEXT][0][before] = slots[0]

        observations, actions = chunk.get_observations(), chunk.get_actions()
        if not chunk.is_numpy:
            observations, actions = stack(observations), stack(actions)
        is_last = slots == slots[-1]
        self._write(Columns.OBS, slots, observations)
        self._write(Columns.ACTIONS, slots, actions)
        self._write(Columns.REWARDS, slots, np.asarray(chunk.get_rewards(), np.float32))
        self._write(Columns.TERMINATEDS, slots, is_last & chunk.is_terminated)
        self._write(Columns.TRUNCATEDS, slots, is_last & chunk.is_truncated)
        self._write(_NEXT, slots, np.where(is_last, _NONE, (slots + 1) % self.capacity))
        last = int(slots[-1])
        self._tails[last] = _Tail(chunk.id_, [x[-1].copy() for x in tree.flatten(observations)])
        if not chunk.is_done:
            self._open_slots[chunk.id_] = last
        return slots

    def _forget_tail(self, slot: int) -> None:
        if tail := self._tails.pop(slot, None):
            self._open_slots.pop(tail.episode_id, None)

    def _write(self, column: str, slots: Slots, values: Any) -> None:
        """Put the first rows of the values into these slots."""
        leaves = tree.flatten(values)
        if column not in self._rows:
            self._structures[column] = tree.map_structure(lambda _: None, values)
            self._rows[column] = [np.empty((0, *x.shape[1:]), bool) for x in leaves]
        arrays = self._rows[column]
        for index, leaf in enumerate(leaves):
            dtype = np.promote_types(arrays[index].dtype, leaf.dtype)
            dtype = np.dtype(np.float32) if dtype.kind == "f" else dtype  # As RLlib's tensors are.
            array = arrays[index] = arrays[index].astype(dtype, copy=False)
            if len(array) < len(self):  # It grows, since a run may never fill its capacity.
                rows = min(len(self) * 9 // 8, self.capacity)
                array.resize((rows, *array.shape[1:]), refcheck=False)
            array[slots] = leaf[: len(slots)]


class PrioritizedFlatReplay(FlatReplay):
    """Samples a step in proportion to its last TD error, to the power of `alpha`."""

    def __init__(self, capacity: int, seed: int | None = None, alpha: float = 1.0) -> None:
        super().__init__(capacity, seed)
        self._alpha, self._highest = alpha, 1.0
        # A draw picks a block by its sum, and then a slot in the block.
        side = math.isqrt(self.capacity) + 1
        self._priorities = np.zeros((side, side))
        self._sums, self._lowest = np.zeros(side), np.full(side, np.inf)
        self._drawn: Slots = np.zeros(0, np.int64)

    def update_priorities(self, errors: NDArray[Any]) -> None:
        """Take the TD errors of the latest batch."""
        errors = np.maximum(errors, _LOWEST_PRIORITY)
        self._highest = max(self._highest, float(errors.max()))
        self._set_priorities(self._drawn, errors)

    def _add(self, chunk: SingleAgentEpisode) -> Slots:
        slots = super()._add(chunk)
        self._set_priorities(slots, self._highest)
        return slots

    def _set_priorities(self, slots: Slots, errors: Any) -> None:
        self._priorities.flat[slots] = errors**self._alpha
        blocks = slots // len(self._sums)
        priorities = self._priorities[blocks]
        self._sums[blocks] = priorities.sum(1)
        self._lowest[blocks] = priorities.min(1, where=priorities > 0, initial=np.inf)

    def _draw(self, count: int, n_step: NStep, beta: float) -> tuple[Slots, Slots, NDArray[Any]]:
        """Draw only windows that fit inside their episodes, as RLlib's prioritized buffer does."""
        found, draws = np.zeros((2, 0), np.int64), count
        while found.shape[1] < count:
            slots, lengths = self._by_priority(draws), self._lengths(draws, n_step)
            fits = (self._windows(slots, lengths) != _NONE).sum(0) == lengths
            found = np.hstack([found, [slots[fits], lengths[fits]]])
            if draws >= _MOST_DRAWS and not found.size:
                raise ZooError(
                    f"Prioritized replay needs episodes of at least n_step={n_step} steps, and "
                    "finds none. Lower n_step."
                )
            draws = min(2 * draws, _MOST_DRAWS)
        self._drawn, lengths = found[:, :count]
        weights = (self._priorities.flat[self._drawn] / self._lowest.min()) ** -beta
        return self._drawn, lengths, weights

    def _by_priority(self, count: int) -> Slots:
        ends = self._sums.cumsum()
        blocks = ends.searchsorted(self.rng.random(count) * ends[-1], side="right")
        ends = self._priorities[blocks].cumsum(1)
        points = self.rng.random((count, 1)) * ends[:, -1:]
        return blocks * len(self._sums) + (ends <= points).sum(1)
