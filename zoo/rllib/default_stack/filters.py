"""A MeanStdFilter that works with remote env runners, in place of RLlib's."""

from typing import Any

import numpy as np
from gymnasium import spaces
from ray.rllib.connectors import env_to_module
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.utils.filter import RunningStat

from ...spaces.parts import Space
from ..common import private
from ..common.made_classes import class_factory

_NEW = "since_last_sync"


class MeanStdFilter(env_to_module.MeanStdFilter):
    """Merges the statistics of remote env runners correctly, and keeps NaN and inf out of them.

    It has RLlib's name, which is also that of its state's folder in a checkpoint.
    """

    def recompute_output_observation_space(self, observations: Space, actions: Space) -> Space:
        is_by_agent = private.filters_each_agent.of(self)
        for space in observations.values() if is_by_agent else [observations]:  # type: ignore[attr-defined]
            if isinstance(space, spaces.Dict | spaces.Tuple):
                raise ValueError(
                    f"The default stack's MeanStdFilter cannot read a {type(space).__name__} "
                    "observation. Put RLlib's FlattenObservations before it, or use the old stack "
                    "(zoo train --stack old). For several agents, both need multi_agent=True."
                )
        return super().recompute_output_observation_space(observations, actions)

    def __call__(self, *, episodes: list[Any], **kwargs: Any) -> dict[str, Any]:
        """Leave NaN and inf in the observation, where the model's check finds them."""
        filters, non_finite = self._by_agent(), []
        for episode in self.single_agent_episode_iterator(episodes):
            raw = np.asarray(episode.get_observations(-1))
            if not np.isfinite(raw).all() and episode.agent_id in filters:
                mean = filters[episode.agent_id].running_stats.mean.astype(raw.dtype)
                _replace_last(episode, np.where(np.isfinite(raw), raw, mean))
                non_finite.append((episode, raw))
        batch = super().__call__(episodes=episodes, **kwargs)
        for episode, raw in non_finite:
            _replace_last(episode, np.where(np.isfinite(raw), episode.get_observations(-1), raw))
        return batch

    def get_state(self, *args: Any, **kwargs: Any) -> dict[Any, Any]:
        """Return RLlib's state, plus the statistics of what is new since the last sync.

        RLlib would merge the whole statistics, or how far they have drifted, in their place.
        """
        state = super().get_state(*args, **kwargs)
        for agent, agent_filter in self._by_agent().items():
            state[agent][_NEW] = agent_filter.buffer.to_state()
        return state

    def set_state(self, state: dict[Any, Any]) -> None:
        super().set_state(state)
        for agent_filter in self._by_agent().values():
            agent_filter.reset_buffer()

    def merge_states(self, states: list[dict[Any, Any]]) -> dict[Any, Any]:
        """Add what is new in each state. RLlib fails on two axes, and on agents of unequal size."""
        filters = self._by_agent()
        for state in states:
            for agent, remote in state.items():
                filters[agent].running_stats.update(RunningStat.from_state(remote[_NEW]))
        return self.get_state()

    def _by_agent(self) -> dict[Any, Any]:
        """Return each agent's filter. RLlib makes them on first use."""
        if private.filters.of(self) is None:
            private.init_filters.of(self)()
        return private.filters.of(self)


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


def with_fixed_filters(connectors: list[ConnectorV2]) -> list[ConnectorV2]:
    """Turn each of RLlib's filters into ours, and have every state merged by its own connector."""
    filters = [c for c in connectors if isinstance(c, env_to_module.MeanStdFilter)]
    for connector in filters:
        connector.__class__ = _fixed_class(type(connector))  # It keeps all that its owner has set.
    stateful = [c for c in connectors if type(c).get_state is not ConnectorV2.get_state]
    if not filters or stateful == connectors[: len(stateful)]:
        return connectors
    holders = [MergeFor() for _ in stateful]
    for holder, connector in zip(holders, stateful, strict=True):
        holder.later = connector
    return [*holders, *connectors]


@class_factory
def _fixed_class(filter_class: Any) -> type:
    if filter_class is env_to_module.MeanStdFilter:
        return MeanStdFilter
    # One that lays its statistics out in its own way is its author's to merge.
    init_filters = private.init_filters.of
    has_own_layout = init_filters(filter_class) is not init_filters(MeanStdFilter)
    if has_own_layout or issubclass(filter_class, MeanStdFilter):
        return filter_class
    members = {"__module__": filter_class.__module__}
    return type(filter_class.__name__, (filter_class, MeanStdFilter), members)


def _replace_last(episode: Any, observation: Any) -> None:
    episode.set_observations(at_indices=-1, new_data=observation)
