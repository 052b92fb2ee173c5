"""What a config takes from its source of weights: options, action scaling, and a filter."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from gymnasium.spaces import Box
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import AddObservationsFromEpisodesToBatch, MeanStdFilter

from ...spaces.masks import mask_entries
from ...spaces.parts import Space, parts_of
from ...weights.snapshot import Preprocessing, Snapshot, WeightSource
from ..common import private
from ..common.algorithms import algorithm_of
from ..common.versions import FlattenObservations, FrameStacking
from ..default_stack.connectors import users_connectors

_WRITE_THE_BATCH = AddObservationsFromEpisodesToBatch, FrameStacking
_WITHOUT_FILTER = (
    "To start from its weights without the filter, give normalize_observations as True or False."
)


def action_scaling(config: AlgorithmConfig, sources: Mapping[str, WeightSource]) -> dict[str, bool]:
    """Return the sources' action scaling, if they agree and the config has RLlib's default."""
    has_defaults = config.normalize_actions and not config.clip_actions
    if not has_defaults or sources.keys() != {*config.policies} or algorithm_of(config) == "SAC":
        return {}
    known = [x for x in sources.values() if isinstance(x, Snapshot) and x.preprocessing.is_known]
    settings = {
        (source.preprocessing.normalize_actions, source.preprocessing.clip_actions)
        for source in known
        if any(isinstance(part.space, Box) for part in parts_of(source.action_space))
    }
    if settings not in ({(False, False)}, {(False, True)}):
        return {}
    return dict(zip(("normalize_actions", "clip_actions"), settings.pop(), strict=True))


def filtered(sources: Iterable[WeightSource | None]) -> list[Preprocessing]:
    """Return the preprocessing of each source that was trained with an observation filter."""
    return [x.preprocessing for x in sources if isinstance(x, Snapshot) and x.preprocessing.filters]


def require_room_for_filter(options: Mapping[str, Any], observation_space: Space | None) -> None:
    has_mask = observation_space and mask_entries(observation_space, options.get("mask_key"))
    if has_mask or options.get("gate") is not None:
        raise ValueError(
            "The source was trained with a MeanStdFilter, which would destroy what this model's "
            f"{'mask' if has_mask else 'gate'} reads. So it cannot act as the source did. "
            f"{_WITHOUT_FILTER}"
        )


def install_filter(config: AlgorithmConfig, sources: list[WeightSource | None]) -> None:
    """Give the config the filter that these sources had, unless it has one of its own."""
    with_filter = filtered(sources)
    if not with_filter:
        return
    if len(with_filter) < len(sources):
        raise ValueError(
            "Only some of the sources were trained with a MeanStdFilter, and RLlib has one for "
            f"all policies or for none. {_WITHOUT_FILTER}"
        )
    if not config.enable_rl_module_and_learner:
        if config.observation_filter == "NoFilter":
            config.observation_filter = "MeanStdFilter"
        return
    preprocessing = with_filter[0]
    trained = next(iter(preprocessing.filters.values()))
    settings = {
        "de_mean_to_zero": trained.centres,
        "de_std_to_one": trained.scales,
        "clip_by_value": trained.clip or math.inf,
    }
    flattens = not isinstance(preprocessing.observation_space, Box)
    users = private.env_to_module_connector.of(config)
    connectors = WithFilter(users, settings, flattens, config.is_multi_agent)
    private.env_to_module_connector.set(config, connectors)


@dataclass
class WithFilter:
    """Makes the user's env-to-module connectors, with a filter among them."""

    users: Callable[..., Any] | None
    settings: dict[str, Any]
    flattens: bool
    multi_agent: bool

    def __call__(self, env: Any, spaces: Any = None, device: Any = None) -> list[ConnectorV2]:
        connectors = users_connectors(self.users, env, spaces, device)
        if any(isinstance(connector, MeanStdFilter) for connector in connectors):
            return connectors
        added = [MeanStdFilter(multi_agent=self.multi_agent, **self.settings)]
        if self.flattens and not any(isinstance(x, FlattenObservations) for x in connectors):
            added.insert(0, FlattenObservations(multi_agent=self.multi_agent))
        # A filter changes the episode, so it has to run before that is read into the batch.
        first = [*takewhile(lambda x: not isinstance(x, _WRITE_THE_BATCH), connectors)]
        return [*first, *added, *connectors[len(first) :]]
