"""The connectors that check observations, and supply the previous action and reward."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.connectors import env_to_module, learner
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import AddObservationsFromEpisodesToBatch, MeanStdFilter
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module import MultiRLModule
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils import force_list
from ray.rllib.utils.spaces.space_utils import batch as stack
from ray.rllib.utils.spaces.space_utils import get_dummy_batch_for_space

from ...spaces import gates
from ...spaces.errors import ZooError
from ...spaces.masks import FILTER_ADVICE, mask_entries
from ...spaces.parts import Space
from ...spaces.previous import NEXT_PREV_REWARDS, PREV_ACTIONS, PREV_REWARDS
from ..common.adapter import zoo_policy_of
from ..common.versions import (
    SINGLE_SPACES,
    FlattenObservations,
    UnbatchNestedColumns,
    pads_nested_columns,
)
from . import filters
from .base import BaseModule

Served = tuple[SingleAgentEpisode, BaseModule]

DEFAULT_TO_MODULE = [
    env_to_module.AddObservationsFromEpisodesToBatch,
    env_to_module.AddTimeDimToBatchAndZeroPad,
    env_to_module.AddStatesFromEpisodesToBatch,
    env_to_module.BatchIndividualItems,
    env_to_module.NumpyToTensor,
]
"""What RLlib appends to the env-to-module pipeline of one agent."""

# A config that is configured again has our filter already.
_FILTERS = (MeanStdFilter, filters.MeanStdFilter)
_MASK_BREAKERS = {
    **dict.fromkeys(_FILTERS, FILTER_ADVICE),
    FlattenObservations: "Remove it: zoo models read nested observations as they are.",
}
# After any of these, a batch is no longer a list of steps for each episode. A user's list has
# them when it stands in for RLlib's whole pipeline.
_BATCHING = (
    learner.AddTimeDimToBatchAndZeroPad,
    learner.AddStatesFromEpisodesToBatch,
    learner.AgentToModuleMapping,
    learner.BatchIndividualItems,
    learner.NumpyToTensor,
)


@dataclass
class EnvToModuleConnectors:
    """Makes the user's env-to-module connectors, with ours before any that batches."""

    users: Callable[..., Any] | None
    mask_keys: Sequence[str | None]
    has_gate: bool = False

    def __call__(self, env: Any, spaces: Any = None, device: Any = None) -> list[ConnectorV2]:
        connectors = users_connectors(self.users, env, spaces, device)
        if env is not None:
            space = getattr(env, "single_observation_space", env.observation_space)
        else:
            space = (spaces or {}).get(SINGLE_SPACES, [None])[0]
        if any(mask_entries(space, key) for key in self.mask_keys):
            for connector in connectors:
                # Not isinstance: a subclass may well spare the mask.
                if advice := _MASK_BREAKERS.get(type(connector)):
                    raise ValueError(
                        f"The connector {type(connector).__name__} would change the observation's "
                        f"action mask. {advice}"
                    )
        if self.has_gate and any(type(connector) in _FILTERS for connector in connectors):
            raise ValueError(f"MeanStdFilter would change the observation. {gates.FILTER_ADVICE}")
        # A config that is configured again has ours already.
        connectors = [c for c in connectors if not isinstance(c, PrepareLiveStep)]
        connectors = filters.with_fixed_filters(connectors)
        place = _first(connectors, _BATCHING)
        return [*connectors[:place], PrepareLiveStep(), *connectors[place:]]


def users_connectors(
    make: Callable[..., Any] | None, env: Any, spaces: Any, device: Any
) -> list[ConnectorV2]:
    """Call a config's `env_to_module_connector`, in whichever form RLlib accepts it."""
    if make is None:
        return []
    try:
        return force_list(make(env, spaces, device))
    except TypeError as error:
        # RLlib accepts the older `lambda env: ...` in the same way.
        if "positional argument" not in str(error):
            raise
        return force_list(make(env))


@dataclass
class LearnerConnectors:
    """Makes the user's learner connectors, with ours before any that batches."""

    users: Callable[..., Any] | None
    adds_next_observations: bool = False

    def __call__(self, observation_space: Space, action_space: Space) -> list[ConnectorV2]:
        ours = [AddPreviousSteps()]
        if self.adds_next_observations:
            ours.append(learner.AddNextObservationsFromEpisodesToTrainBatch())
        if not pads_nested_columns():
            ours.append(UnbatchNestedColumns())
        if self.users is None:
            return ours
        connectors = force_list(self.users(observation_space, action_space))
        if _first(connectors, _BATCHING) == len(connectors):
            return [NotePreviousSteps(), *connectors, *ours]
        # RLlib's connector for the columns would supply the previous rewards, one step short.
        end = _first(connectors, (learner.AddColumnsFromEpisodesToTrainBatch, *_BATCHING))
        # A note is of a chunk that has had its extra step already.
        extension = _first(connectors, (learner.AddOneTsToEpisodesAndTruncate,))
        start = extension + 1 if extension < end else 0
        before, between, after = connectors[:start], connectors[start:end], connectors[end:]
        return [*before, NotePreviousSteps(), *between, *ours, *after]


def _first(connectors: list[ConnectorV2], kinds: tuple[type, ...]) -> int:
    """Return the index of the first connector of these kinds, or else the length of the list."""
    return next((i for i, c in enumerate(connectors) if isinstance(c, kinds)), len(connectors))


class PrepareLiveStep(AddObservationsFromEpisodesToBatch):
    """Checks the observation that the model will read, and adds the previous action and reward."""

    def __call__(
        self, *, rl_module: Any, batch: dict[str, Any], episodes: list[Any], **kwargs: Any
    ) -> dict[str, Any]:
        ours = list(served(rl_module, episodes, acting_only=True))
        if Columns.OBS in batch:
            _check_supplied(batch[Columns.OBS], ours)
        else:
            for episode, module in ours:
                live_observation(episode, module)
        # Observations go in first: RLlib takes the first column to list every agent.
        batch = super().__call__(rl_module=rl_module, batch=batch, episodes=episodes, **kwargs)
        if ours and _is_batched(batch[Columns.OBS]):
            return _batched_previous_steps(batch[Columns.OBS], ours) | batch
        supplied = set(batch)
        for episode, module in ours:
            for column in module.previous_columns.keys() - supplied:
                self.add_batch_item(batch, column, previous_step(episode, column, module), episode)
        return batch


def live_observation(episode: SingleAgentEpisode, module: BaseModule) -> Any:
    """Check and return the latest observation. A terminal one is cleared of NaN and inf."""
    _prepare_episode(episode, module)
    observation = episode.get_observations(-1)
    if (policy := zoo_policy_of(module)) and not episode.is_done:
        policy.require_legal_action(observation)
    return observation


def _prepare_episode(episode: SingleAgentEpisode, module: BaseModule) -> None:
    _require_lookback(episode, module)
    if episode.is_terminated and (policy := zoo_policy_of(module)):
        cleaned = policy.clean_terminal(episode.get_observations(-1))
        episode.set_observations(at_indices=-1, new_data=cleaned)


def _check_supplied(observations: Any, ours: list[Served]) -> None:
    """Check the observations that a user's connector has already put into the batch."""
    for row, (episode, module) in enumerate(ours):
        _prepare_episode(episode, module)
        if policy := zoo_policy_of(module):
            items, index = _locate_item(observations, episode, row, module.is_stateful())
            if episode.is_terminated:
                items[index] = policy.clean_terminal(items[index])
            elif not episode.is_truncated:
                policy.require_legal_action(items[index])


def _batched_previous_steps(observations: Any, ours: list[Served]) -> dict[str, Any]:
    """Return the previous steps as tensors, to go beside observations that a user has batched."""
    module, found = ours[0][1], {}
    for column in module.previous_columns:
        steps = [previous_step(episode, column, module) for episode, _ in ours]
        found[column] = _batched_like(observations, steps, module.is_stateful())
    return found


def _is_batched(column: Any) -> bool:
    """Return whether a column is stacked. Until then it is a list, or a list for each episode."""
    first: Any = next(iter(column.values()), []) if isinstance(column, dict) else column
    return not isinstance(first, list)


def _locate_item(
    column: Any, episode: SingleAgentEpisode, row: int, has_time_axis: bool
) -> tuple[list[Any], int]:
    """Return a list that holds the episode's item, and its index. A batched item is copied."""
    if _is_batched(column):
        place = (row, 0) if has_time_axis else row
        item = tree.map_structure(lambda x: torch.as_tensor(x[place]).numpy(force=True), column)
        return [item], 0
    if isinstance(column, list):
        return column, row
    if episode.agent_id is None:
        return column[(episode.id_,)], -1
    return column[episode.multi_agent_episode_id, episode.agent_id, episode.module_id], -1


def _batched_like(column: Any, items: list[Any], has_time_axis: bool) -> Any:
    """Stack the items into tensors, on the device of a batched column."""
    device = torch.as_tensor(tree.flatten(column)[0]).device

    def stack(*values: Any) -> torch.Tensor:
        rows = torch.as_tensor(np.stack(values), device=device)
        return rows[:, None] if has_time_axis else rows

    return tree.map_structure(stack, *items)


def previous_step(episode: SingleAgentEpisode, column: str, module: BaseModule) -> Any:
    """Return the action or reward before the episode's latest observation."""
    return _before(episode, len(episode), column, module)


class NotePreviousSteps(ConnectorV2):
    """Notes the previous actions and rewards before a user's connector can change the episodes."""

    def __call__(
        self, *, rl_module: Any, episodes: list[Any], shared_data: dict[Any, Any], **kwargs: Any
    ) -> dict[str, Any]:
        _make_ids_unique(episodes)
        for episode, module in served(rl_module, episodes, acting_only=False):
            shared_data[_note_key(episode)] = _previous_steps(episode, module)
        return kwargs["batch"]


class AddPreviousSteps(ConnectorV2):
    """Adds to a training batch the previous action and reward that each step was taken on."""

    def __call__(
        self, *, rl_module: Any, batch: dict[str, Any], episodes: list[Any], **kwargs: Any
    ) -> dict[str, Any]:
        supplied, notes = set(batch), kwargs.get("shared_data") or {}
        _make_ids_unique(episodes)
        for episode, module in served(rl_module, episodes, acting_only=False):
            columns = notes.get(_note_key(episode)) or _previous_steps(episode, module)
            for column in columns.keys() - supplied:
                self.add_n_batch_items(batch, column, columns[column], len(episode), episode)
        return batch


def _make_ids_unique(episodes: list[Any]) -> None:
    """Give each of a replay buffer's samples from one episode an ID of its own.

    A column's rows are ordered by ID. RLlib does the same, but only after the user's connectors.
    """
    for index, episode in enumerate(ConnectorV2.single_agent_episode_iterator(episodes, False)):
        if "_" not in episode.id_:
            episode.id_ += f"_{index}"


def _note_key(episode: SingleAgentEpisode) -> tuple[Any, ...]:
    """Return the key of a chunk's note. It changes if a connector cuts the chunk."""
    return "previous steps", episode.id_, episode.t_started, len(episode)


def _previous_steps(episode: SingleAgentEpisode, module: BaseModule) -> dict[str, Any]:
    _require_lookback(episode, module)
    columns = module.previous_columns if len(episode) else ()
    found = {column: _before_each_step(episode, column, module) for column in columns}
    if PREV_REWARDS in found and getattr(module, "algorithm", "") == "DQN":
        found[NEXT_PREV_REWARDS] = np.asarray(episode.get_rewards(), np.float32)
    return found


def served(rl_module: Any, episodes: list[Any], acting_only: bool) -> Iterator[Served]:
    """Yield each agent's episode that one of our modules serves, with that module."""
    for episode in ConnectorV2.single_agent_episode_iterator(episodes, acting_only):
        module = rl_module
        if isinstance(rl_module, MultiRLModule):
            module = rl_module.get(episode.module_id or DEFAULT_MODULE_ID)
        if module is not None and isinstance(module.unwrapped(), BaseModule):
            yield episode, module.unwrapped()


def _require_lookback(episode: SingleAgentEpisode, module: BaseModule) -> None:
    is_cut = episode.t_started > 0 and not episode.actions.lookback
    if is_cut and (module.previous_columns or module.is_stateful()):
        raise ZooError(
            "An episode was cut at the end of a batch, and RLlib kept too little of it for the "
            "model's memory. Set config.env_runners(episode_lookback_horizon=...) above "
            "the most steps that an agent waits for its turn."
        )


def _before(episode: SingleAgentEpisode, step: int, column: str, module: BaseModule) -> Any:
    """Return the action or reward before a step of this chunk. An episode starts with zeros."""
    if episode.t_started + step == 0:
        value = get_dummy_batch_for_space(module.previous_columns[column], batch_size=0)
    else:
        value = _history(episode, column).get(step - 1, neg_index_as_lookback=True)
    # One dtype for all steps: RLlib gives a batch the dtype of its first item.
    return tree.map_structure(lambda leaf: np.asarray(leaf, np.float32), value)


def _before_each_step(episode: SingleAgentEpisode, column: str, module: BaseModule) -> Any:
    steps = _history(episode, column).get()
    items = tree.map_structure(
        lambda first, all_steps: np.concatenate([[first], all_steps[:-1]], dtype=np.float32),
        _before(episode, 0, column, module),
        steps if episode.is_numpy else stack(steps),
    )
    if column in episode.extra_model_outputs:
        # What the model read, before any callback. RLlib has made up the last step.
        items[:-1] = episode.get_extra_model_outputs(column)[:-1]
    return items


def _history(episode: SingleAgentEpisode, column: str) -> Any:
    return episode.actions if column == PREV_ACTIONS else episode.rewards
