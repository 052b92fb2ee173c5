"""RLlib's MeanStdFilter, mended for remote env runners."""

from typing import Any

import numpy as np
from gymnasium import spaces
from ray.rllib.connectors import env_to_module
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.utils.filter import RunningStat

from ...spaces.parts import Space
from ..common.made_classes import remade

_NEW = "since_last_sync"


# Under RLlib's own name, which is that of its state's folder in a checkpoint.
class MeanStdFilter(env_to_module.MeanStdFilter):
    def recompute_output_observation_space(self, observations: Space, actions: Space) -> Space:
        for space in observations.values() if self._multi_agent else [observations]:  # type: ignore[attr-defined]
            if isinstance(space, spaces.Dict | spaces.Tuple):
                raise ValueError(
                    f"The default stack's MeanStdFilter cannot read a {type(space).__name__} "
                    "observation. Put RLlib's FlattenObservations before it, or use the old stack "
                    "(zoo train --stack old). For several agents, both need multi_agent=True."
                )
        return super().recompute_output_observation_space(observations, actions)

    def __call__(self, *, episodes: list[Any], **kwargs: Any) -> dict[str, Any]:
        """A bad number stays out of the statistics, and in the observation: the model judges it."""
        if self._filters is None:
            self._init_new_filters()
        spoilt = []
        for episode in self.single_agent_episode_iterator(episodes):
            raw = np.asarray(episode.get_observations(-1))
            if not np.isfinite(raw).all() and episode.agent_id in self._filters:
                mean = self._filters[episode.agent_id].running_stats.mean.astype(raw.dtype)
                _replace_last(episode, np.where(np.isfinite(raw), raw, mean))
                spoilt.append((episode, raw))
        batch = super().__call__(episodes=episodes, **kwargs)
        for episode, raw in spoilt:
            _replace_last(episode, np.where(np.isfinite(raw), episode.get_observations(-1), raw))
        return batch

    def get_state(self, *args: Any, **kwargs: Any) -> dict[Any, Any]:
        """Also holds the statistics of what is new since the last sync.

        RLlib would merge the whole statistics, or how far they have drifted, in their place.
        """
        state = super().get_state(*args, **kwargs)
        for agent, own in self._filters.items():
            state[agent][_NEW] = own.buffer.to_state()
        return state

    def set_state(self, state: dict[Any, Any]) -> None:
        super().set_state(state)
        for own in self._filters.values():
            own.reset_buffer()

    def merge_states(self, states: list[dict[Any, Any]]) -> dict[Any, Any]:
        """RLlib's own fails on an observation of two axes, and on agents of different sizes."""
        if self._filters is None:
            self._init_new_filters()
        for state in states:
            for agent, theirs in state.items():
                self._filters[agent].running_stats.update(RunningStat.from_state(theirs[_NEW]))
        return self.get_state()


class MergeFor(ConnectorV2):
    """Holds a place in the pipeline for a later connector, whose states it merges.

    RLlib asks the first connector to merge the first state, whichever connector has that state.
    """

    def __init__(self) -> None:
        super().__init__()
        self.later: ConnectorV2 | None = None

    def __call__(self, *, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return batch

    def merge_states(self, states: list[dict[str, Any]]) -> dict[str, Any]:
        return self.later.merge_states(states) if self.later else {}


def with_mended_filters(connectors: list[ConnectorV2]) -> list[ConnectorV2]:
    filters = [c for c in connectors if isinstance(c, env_to_module.MeanStdFilter)]
    for connector in filters:
        connector.__class__ = _mended(type(connector))  # It keeps all that its owner has set.
    stateful = [c for c in connectors if type(c).get_state is not ConnectorV2.get_state]
    if not filters or stateful == connectors[: len(stateful)]:
        return connectors
    holders = [MergeFor() for _ in stateful]
    for holder, connector in zip(holders, stateful, strict=True):
        holder.later = connector
    return [*holders, *connectors]


@remade
def _mended(filter_class: Any) -> type:
    if filter_class is env_to_module.MeanStdFilter:
        return MeanStdFilter
    # One that lays its statistics out in its own way is its author's to merge.
    has_own_layout = filter_class._init_new_filters is not MeanStdFilter._init_new_filters
    if has_own_layout or issubclass(filter_class, MeanStdFilter):
        return filter_class
    members = {"__module__": filter_class.__module__}
    return type(filter_class.__name__, (filter_class, MeanStdFilter), members)


def _replace_last(episode: Any, observation: Any) -> None:
    episode.set_observations(at_indices=-1, new_data=observation)
