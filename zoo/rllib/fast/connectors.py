"""RLlib's default connectors around the model, fused into two.

RLlib's eleven connectors take each step apart by episode and put it together again, twice. For
one agent they can work on the whole batch, which is much quicker and gives the same episodes.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from ray.rllib.connectors import module_to_env
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns
from ray.rllib.utils.numpy import convert_to_numpy
from ray.rllib.utils.spaces import space_utils

from ...spaces.actions import has_unscaled_bounds
from ...spaces.parts import parts_of
from ..default_stack.connectors import (
    DEFAULT_TO_MODULE,
    PrepareLiveStep,
    live_observation,
    previous_step,
)
from ..default_stack.env_runner import CastActions, ClipActions, in_own_dtype
from ..default_stack.filters import MeanStdFilter
from ..default_stack.module import ZooModule

_DEFAULT_TO_ENV = [
    module_to_env.GetActions,
    module_to_env.TensorToNumpy,
    module_to_env.UnBatchToIndividualItems,
    module_to_env.RemoveSingleTsTimeRankFromBatch,
    module_to_env.NormalizeAndClipActions,
    CastActions,
    module_to_env.ListifyDataForVectorEnv,
]


def fuse(runner: Any) -> bool:
    """Replace the runner's default connectors by the fused two, and return whether it did.

    It does not if there is a connector of the user's, which might rely on RLlib's.
    """
    to_module, to_env, config = runner._env_to_module, runner._module_to_env, runner.config
    kinds = [type(step) for step in to_module.connectors if type(step) is not MeanStdFilter]
    to_env_kinds = [type(step) for step in to_env.connectors]
    if not (
        config.add_default_connectors_to_module_to_env_pipeline
        and isinstance(runner.module, ZooModule)
        and kinds == [PrepareLiveStep, *DEFAULT_TO_MODULE]
        and [kind for kind in to_env_kinds if kind is not ClipActions] == _DEFAULT_TO_ENV
    ):
        return False
    for kind in kinds:
        to_module.remove(kind)
    to_module.append(BatchForModule(device=runner._device))
    for kind in to_env_kinds:
        to_env.remove(kind)
    to_env.append(ActionsForEnv(normalize=config.normalize_actions, clip=config.clip_actions))
    return True


class BatchForModule(ConnectorV2):
    """Checks the observations and stacks them, with the previous steps and the state if needed."""

    def __init__(self, *spaces: Any, device: Any, **kwargs: Any) -> None:
        super().__init__(*spaces, **kwargs)
        self._device = device

    def __call__(
        self, *, rl_module: Any, batch: dict[str, Any], episodes: list[Any], **kwargs: Any
    ) -> dict[str, Any]:
        observations = [live_observation(episode, rl_module) for episode in episodes]
        batch = {Columns.OBS: _map(self._stack, *observations)}
        for column in rl_module.previous_columns:
            steps = (previous_step(episode, column, rl_module) for episode in episodes)
            batch[column] = _map(self._stack, *steps)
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
        batch = super().__call__(rl_module=rl_module, batch=batch, episodes=episodes, **kwargs)
        batch = _map(_to_numpy, batch)
        if rl_module.is_stateful():
            state = batch.pop(Columns.STATE_OUT)
            batch = _map(lambda array: array[:, 0], batch) | {Columns.STATE_OUT: state}
        for column, values in batch.items():
            if column != Columns.ACTIONS and not isinstance(values, np.ndarray):
                batch[column] = rows_of(values, len(episodes))

        actions = batch[Columns.ACTIONS]
        if self._has_boxes:
            spaces = space_utils.get_base_struct_from_space(self.input_action_space)
            if self._normalize:
                actions = space_utils.unsquash_action(actions, spaces)
            if self._needs_clipping:
                actions = space_utils.clip_action(actions, spaces)
        # It is a copy, since an environment may change its action in place.
        return batch | {Columns.ACTIONS_FOR_ENV: in_own_dtype(actions, self.input_action_space)}

    @cached_property
    def _has_boxes(self) -> bool:
        return any(isinstance(part.space, Box) for part in parts_of(self.input_action_space))

    @cached_property
    def _needs_clipping(self) -> bool:
        return has_unscaled_bounds(self.input_action_space) if self._normalize else self._clip


def rows_of(batch: Any, count: int) -> list[Any]:
    """Split a nested batch into its rows, as RLlib's `unbatch` does, but with no checks."""
    if isinstance(batch, dict):
        return [dict(zip(batch, row, strict=True)) for row in rows_of((*batch.values(),), count)]
    if isinstance(batch, tuple):
        return [*zip(*[rows_of(part, count) for part in batch], strict=True)] or [()] * count
    return list(batch)


def _state(module: Any, episode: Any) -> Any:
    if episode.t == 0 or Columns.STATE_OUT not in episode.extra_model_outputs:
        return convert_to_numpy(module.get_initial_state())
    return episode.get_extra_model_outputs(Columns.STATE_OUT, -1)


def _to_numpy(tensor: torch.Tensor) -> Any:
    array = tensor.numpy(force=True)
    # RLlib keeps 32 bits. The copy also parts the episode's record from the model's tensors.
    return array.astype({"f": np.float32, "i": np.int32}.get(array.dtype.kind, array.dtype))


def _map(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Do as `tree.map_structure` does, without its checks, which take longer than the work."""
    if isinstance(first, dict):
        return {key: _map(function, first[key], *[o[key] for o in others]) for key in first}
    if isinstance(first, tuple):
        return tuple(_map(function, *parts) for parts in zip(first, *others, strict=True))
    return function(first, *others)
