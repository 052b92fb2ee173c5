"""Turns each run of idle steps into part of the decision before it, for PPO's learner."""

import copy
from typing import Any

import numpy as np
import tree
from numpy.typing import NDArray
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.spaces.space_utils import batch as stack

from ...core.policy import Policy
from ..common.adapter import zoo_policy_of
from .connectors import served

Indices = NDArray[np.intp]

# A run that is cut takes its value from an idle observation, so the critic has to learn those.
_IDLE_SHARE = 1 / 32
# Its multiples fall evenly between 0 and 1, whatever the rhythm of the episodes.
_GOLDEN_RATIO = (5**0.5 - 1) / 2

_UNEARNED_REWARD = "A reward before the first decision is NaN or inf. It is kept out of the loss."


class FoldIdleSteps(ConnectorV2):
    """Merges idle steps into the decision before them, and discounts by their number.

    It runs after PPO has given each chunk one more step, for the value to bootstrap from.
    """

    def __init__(self, gamma: float) -> None:
        super().__init__(gamma=gamma)
        self._gamma = gamma
        self._idle_steps = 0

    def __call__(
        self, *, rl_module: Any, batch: dict[str, Any], episodes: list[Any], **kwargs: Any
    ) -> dict[str, Any]:
        _detach(rl_module, episodes)
        for episode, policy in _gated(rl_module, episodes):
            if not episode.is_numpy:
                episode.to_numpy()
            columns = _take_columns(batch, episode)
            observations = columns.get(Columns.OBS)
            if observations is None:
                observations = episode.get_observations(slice(0, len(episode)))
            decides = policy.decisions(observations).numpy()
            rewards = np.array(columns.get(Columns.REWARDS, episode.get_rewards()), float)
            unearned = rewards[: np.append(decides, True).argmax()]
            if not np.isfinite(unearned).all():
                policy.warn_once(_UNEARNED_REWARD)
                np.nan_to_num(unearned, copy=False, posinf=0, neginf=0)
            self._fold(episode, self._rows_to_keep(decides), rewards, columns, batch)
        return {column: items for column, items in batch.items() if items}

    def _rows_to_keep(self, decides: NDArray[np.bool_]) -> Indices:
        """Choose every decision, the chunk's two ends, and a sample of the idle steps.

        Nothing that happens after a step may bear on whether it is kept: that would bias its value.
        """
        idle = np.flatnonzero(~decides[:-1])
        numbers = self._idle_steps + 1 + np.arange(len(idle))
        self._idle_steps += len(idle)
        is_kept = decides.copy()
        is_kept[idle] = numbers * _GOLDEN_RATIO % 1 < _IDLE_SHARE
        is_kept[[0, -1]] = True
        return np.flatnonzero(is_kept)

    def _fold(
        self,
        episode: SingleAgentEpisode,
        bounds: Indices,
        rewards: NDArray[np.float64],
        columns: dict[str, Any],
        batch: Any,
    ) -> None:
        """Make one row of the steps from each bound to the next. The last only lends its value."""
        starts, lengths = bounds[:-1], np.diff(bounds)
        delays = np.arange(bounds[-1]) - np.repeat(starts, lengths)
        returns = np.add.reduceat(rewards[:-1] * self._gamma**delays, starts)

        # RLlib's GAE multiplies the next value by gamma * (1 - terminated). A fraction there
        # makes that gamma ** length, while lambda still applies once to each row.
        ends = np.append(1 - self._gamma ** (lengths - 1.0), 0).astype(np.float32)
        cuts = np.zeros(len(bounds), bool)
        kept = bounds.copy()
        if episode.is_terminated:  # The last observation may be idle, and its value is not used.
            ends[-2], kept[-1] = 1, kept[-2]
        else:
            cuts[-2] = True

        columns = tree.map_structure(lambda array: array[kept], columns) | {
            Columns.TERMINATEDS: ends,
            Columns.TRUNCATEDS: cuts,
            Columns.LOSS_MASK: np.arange(len(kept)) < len(starts),
        }
        _keep_steps(episode, kept)
        episode.rewards.data[episode.rewards.lookback :] = folded = np.append(returns, 0)
        if Columns.REWARDS in columns:
            columns[Columns.REWARDS] = folded.astype(np.float32)
        for column, items in columns.items():
            self.add_n_batch_items(batch, column, items, len(kept), episode)


def _gated(rl_module: Any, episodes: list[Any]) -> list[tuple[SingleAgentEpisode, Policy]]:
    ours = served(rl_module, episodes, acting_only=False)
    return [
        (episode, policy)
        for episode, module in ours
        if (policy := zoo_policy_of(module)) and policy.gate
    ]


def _detach(rl_module: Any, episodes: list[Any]) -> None:
    """Replace the episodes by copies: a local env runner has yet to add up their rewards."""
    gated = [episode for episode, _ in _gated(rl_module, episodes)]
    if gated:
        # Folding replaces the buffers' data, and so the copies may share it.
        shared = {id(buffer.data): buffer.data for episode in gated for buffer in _buffers(episode)}
        episodes[:] = copy.deepcopy(episodes, shared)


def _buffers(episode: SingleAgentEpisode) -> list[Any]:
    """Return the episode's buffers. The first two hold one item more than the others."""
    outputs = episode.extra_model_outputs.values()
    return [episode.observations, episode.infos, episode.actions, episode.rewards, *outputs]


def _take_columns(batch: dict[str, Any], episode: SingleAgentEpisode) -> dict[str, Any]:
    """Remove and return the columns that earlier connectors have added for the episode."""
    key: tuple[Any, ...] = (episode.id_,)
    if episode.agent_id is not None:
        key = episode.multi_agent_episode_id, episode.agent_id, episode.module_id
    return {
        column: stack(items.pop(key), individual_items_already_have_batch_dim="auto")
        for column, items in batch.items()
        if key in items
    }


def _keep_steps(episode: SingleAgentEpisode, kept: Indices) -> None:
    """Drop all other steps from the episode. Its lookback stays, since the first state is there."""

    def keep(buffer: Any, steps: Indices) -> None:
        places = np.append(np.arange(buffer.lookback), buffer.lookback + steps)
        if isinstance(buffer.data, list):
            buffer.data = [buffer.data[place] for place in places]
        else:
            buffer.data = tree.map_structure(lambda array: array[places], buffer.data)

    episode.rewards.data = episode.rewards.data.astype(float)
    for index, buffer in enumerate(_buffers(episode)):
        keep(buffer, np.append(kept, kept[-1]) if index < 2 else kept)
    episode.t = episode.t_started + len(kept)
