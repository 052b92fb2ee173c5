"""Turns each run of idle steps into part of the decision before it, for PPO's learner."""

import copy
from typing import Any

import numpy as np
import tree
from numpy.typing import NDArray
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.spaces.space_utils import batch as stack

from ..networks.gating import read_gate
from .connectors import served

Indices = NDArray[np.intp]


class FoldIdleSteps(ConnectorV2):
    """Runs after PPO has given each chunk one more step, for the value to bootstrap from."""

    def __init__(self, gamma: float) -> None:
        super().__init__(gamma=gamma)
        self._gamma = gamma

    def __call__(
        self, *, rl_module: Any, batch: dict[str, Any], episodes: list[Any], **kwargs: Any
    ) -> dict[str, Any]:
        _detach(rl_module, episodes)
        emptied = []
        for episode, wiring in list(served(rl_module, episodes, acting_only=False)):
            if wiring.gate is None:
                continue
            if not episode.is_numpy:
                episode.to_numpy()
            columns = _take_columns(batch, episode)
            observations = columns.get(Columns.OBS)
            if observations is None:
                observations = episode.get_observations(slice(0, len(episode)))
            decides = read_gate(wiring.gate, observations, batch_axes=1).numpy()
            if not self._fold(episode, decides, columns, batch):
                emptied.append(episode)
        _remove(emptied, episodes)
        return {column: items for column, items in batch.items() if items}

    def _fold(
        self, episode: SingleAgentEpisode, decides: Any, columns: dict[str, Any], batch: Any
    ) -> bool:
        """Whether any decision is left to learn from."""
        bounds = np.flatnonzero(decides)
        if episode.is_terminated:
            bounds = np.union1d(bounds, [len(episode) - 1])
        # Each decision lasts until the next bound. The last bound only lends its value.
        if len(bounds) < 2:
            return False
        starts, lengths = bounds[:-1], np.diff(bounds)
        rewards = columns.get(Columns.REWARDS, episode.get_rewards())[starts[0] : bounds[-1]]
        delays = np.arange(starts[0], bounds[-1]) - np.repeat(starts, lengths)
        returns = np.add.reduceat(rewards * self._gamma**delays, starts - starts[0])

        # RLlib's GAE multiplies the next value by gamma * (1 - terminated). A fraction there
        # makes that gamma ** length, while lambda still applies once to each decision.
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
        return True


def _detach(rl_module: Any, episodes: list[Any]) -> None:
    """Puts copies in their place: a local env runner has yet to add up these episodes' rewards."""
    gated = [own for own, wiring in served(rl_module, episodes, acting_only=False) if wiring.gate]
    if gated:
        # Folding replaces the buffers' data, and so the copies may share it.
        shared = {id(buffer.data): buffer.data for own in gated for buffer in _buffers(own)}
        episodes[:] = copy.deepcopy(episodes, shared)


def _buffers(episode: SingleAgentEpisode) -> list[Any]:
    """The first two are one longer than the others."""
    outputs = episode.extra_model_outputs.values()
    return [episode.observations, episode.infos, episode.actions, episode.rewards, *outputs]


def _take_columns(batch: dict[str, Any], episode: SingleAgentEpisode) -> dict[str, Any]:
    """Removes what earlier connectors have added for the episode."""
    key: tuple[Any, ...] = (episode.id_,)
    if episode.agent_id is not None:
        key = episode.multi_agent_episode_id, episode.agent_id, episode.module_id
    return {
        column: stack(items.pop(key), individual_items_already_have_batch_dim="auto")
        for column, items in batch.items()
        if key in items
    }


def _keep_steps(episode: SingleAgentEpisode, kept: Indices) -> None:
    """What the episode remembers from before the chunk stays: the first state is there."""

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


def _remove(emptied: list[SingleAgentEpisode], episodes: list[Any]) -> None:
    gone = set(map(id, emptied))
    for episode in episodes:
        if isinstance(episode, MultiAgentEpisode):
            for agent, own in list(episode.agent_episodes.items()):
                if id(own) in gone:
                    episode._del_agent(agent)
    episodes[:] = [episode for episode in episodes if id(episode) not in gone]
