"""An env runner whose default connectors are fused.

RLlib's eleven connectors take each step apart by episode and put it together again, twice. For
one agent they can work on the whole batch, which is much quicker and gives the same episodes.
"""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from ray.rllib.connectors import env_to_module, module_to_env
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.utils.numpy import convert_to_numpy
from ray.rllib.utils.spaces import space_utils

from ..common.versions import GivesModelConfig, TorchCategorical
from .connectors import PrepareLiveStep
from .filters import MeanStdFilter
from .module import ZooModule

DEFAULT_TO_MODULE = [
    env_to_module.AddObservationsFromEpisodesToBatch,
    env_to_module.AddTimeDimToBatchAndZeroPad,
    env_to_module.AddStatesFromEpisodesToBatch,
    env_to_module.BatchIndividualItems,
    env_to_module.NumpyToTensor,
]
_DEFAULT_TO_ENV = [
    module_to_env.GetActions,
    module_to_env.TensorToNumpy,
    module_to_env.UnBatchToIndividualItems,
    module_to_env.RemoveSingleTsTimeRankFromBatch,
    module_to_env.NormalizeAndClipActions,
    module_to_env.ListifyDataForVectorEnv,
]


class ZooEnvRunner(GivesModelConfig, SingleAgentEnvRunner):
    """It fuses nothing if a connector of the user's might rely on what RLlib's own do."""

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        if config.is_multi_agent or config.output:
            raise ValueError(
                "This config became multi-agent, or got an `output`, after zoo.configure. Call "
                "zoo.configure last on a new config, or set "
                "config.env_runners(env_runner_cls=None)."
            )
        super().__init__(config=config, **kwargs)
        to_module, to_env = self._env_to_module.connectors, self._module_to_env.connectors
        kinds = [type(step) for step in to_module if type(step) is not MeanStdFilter]
        if (
            isinstance(self.module, ZooModule)
            and kinds == [PrepareLiveStep, *DEFAULT_TO_MODULE]
            and list(map(type, to_env)) == _DEFAULT_TO_ENV
        ):
            for name in DEFAULT_TO_MODULE:
                self._env_to_module.remove(name)
            self._env_to_module.append(BatchForModule(device=self._device))
            for name in _DEFAULT_TO_ENV:
                self._module_to_env.remove(name)
            self._module_to_env.append(
                ActionsForEnv(normalize=config.normalize_actions, clip=config.clip_actions)
            )


class BatchForModule(ConnectorV2):
    """Stacks the columns of `PrepareLiveStep`, with a time axis and the state if there is one."""

    def __init__(self, *spaces: Any, device: Any, **kwargs: Any) -> None:
        super().__init__(*spaces, **kwargs)
        self._device = device

    def __call__(
        self, *, rl_module: Any, batch: dict[str, Any], episodes: list[Any], **kwargs: Any
    ) -> dict[str, Any]:
        batch = {
            column: _map(self._stack, *(item for [item] in by_episode.values()))
            for column, by_episode in batch.items()
        }
        if rl_module.is_stateful():
            batch = _map(lambda tensor: tensor[:, None], batch)
            states = (_state(rl_module, episode) for episode in episodes)
            batch[Columns.STATE_IN] = _map(self._stack, *states)
        return batch

    def _stack(self, *items: Any) -> torch.Tensor:
        array = np.array(items)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        return torch.from_numpy(array).to(self._device)


class ActionsForEnv(module_to_env.GetActions):
    """Samples the actions, and gives the env runner columns that it can index by environment."""

    def __init__(self, *spaces: Any, normalize: bool, clip: bool, **kwargs: Any) -> None:
        super().__init__(*spaces, **kwargs)
        self._normalize, self._clip = normalize, clip

    def __call__(
        self, *, rl_module: Any, batch: dict[str, Any], episodes: list[Any], **kwargs: Any
    ) -> dict[str, Any]:
        is_plain_choice = rl_module.get_exploration_action_dist_cls() is TorchCategorical
        if kwargs.get("explore") and is_plain_choice and Columns.ACTIONS not in batch:
            batch = _choose(batch[Columns.ACTION_DIST_INPUTS]) | batch
        batch = super().__call__(rl_module=rl_module, batch=batch, episodes=episodes, **kwargs)
        batch = _map(_to_numpy, batch)
        if rl_module.is_stateful():
            state = batch.pop(Columns.STATE_OUT)
            batch = _map(lambda array: array[:, 0], batch) | {Columns.STATE_OUT: state}
        for column, values in batch.items():
            if column != Columns.ACTIONS and not isinstance(values, np.ndarray):
                batch[column] = [_map(itemgetter(row), values) for row in range(len(episodes))]

        # A copy, since an environment may change its action in place.
        actions = _map(np.copy, batch[Columns.ACTIONS])
        if rl_module.wiring.actions.gaussians and (self._normalize or self._clip):
            fit = space_utils.unsquash_action if self._normalize else space_utils.clip_action
            actions = fit(actions, space_utils.get_base_struct_from_space(self.input_action_space))
        return batch | {Columns.ACTIONS_FOR_ENV: actions}


def _choose(logits: torch.Tensor) -> dict[str, torch.Tensor]:
    """The draw that torch's `Categorical` would make, in a third of the operations."""
    logps = logits.log_softmax(-1).flatten(0, -2)
    actions = torch.multinomial(logps.exp(), 1, replacement=True)
    drawn = {Columns.ACTIONS: actions, Columns.ACTION_LOGP: logps.gather(-1, actions)}
    return {column: values.view(logits.shape[:-1]) for column, values in drawn.items()}


def _state(module: Any, episode: Any) -> Any:
    if episode.t == 0 or Columns.STATE_OUT not in episode.extra_model_outputs:
        return convert_to_numpy(module.get_initial_state())
    return episode.get_extra_model_outputs(Columns.STATE_OUT, -1)


def _to_numpy(tensor: torch.Tensor) -> Any:
    array = tensor.numpy(force=True)
    # RLlib keeps 32 bits. The copy also parts the episode's record from the model's tensors.
    return array.astype({"f": np.float32, "i": np.int32}.get(array.dtype.kind, array.dtype))


def _map(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """`tree.map_structure`, less the checks, which would take longer than all the rest."""
    if isinstance(first, dict):
        return {key: _map(function, first[key], *(o[key] for o in others)) for key in first}
    if isinstance(first, tuple):
        return tuple(_map(function, *parts) for parts in zip(first, *others, strict=True))
    return function(first, *others)
