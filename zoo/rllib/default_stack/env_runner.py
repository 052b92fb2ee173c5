"""What any of RLlib's env runners needs to give right results with a zoo model."""

import copy
import sys
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.module_to_env import NormalizeAndClipActions
from ray.rllib.core.columns import Columns
from ray.rllib.utils.spaces.space_utils import clip_action, get_base_struct_from_space

from ...spaces.actions import has_unscaled_bounds
from ...spaces.errors import ZooError
from ...spaces.flat_actions import is_continuous
from ...wrappers.turns import hide_waiting_agents
from ..common import private


class EnvRunnerFixes:
    """An env runner's mixin that fits each action to its space, and lets the zoo's errors rise."""

    env: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # No setting can add a connector here: the user's all come before RLlib's scaling.
        pipeline = private.module_to_env.of(self)
        for scaling in pipeline[NormalizeAndClipActions]:
            pipeline.insert_after(type(scaling), CastActions())
            if scaling.normalize_actions and has_unscaled_bounds(scaling.input_action_space):
                pipeline.insert_after(type(scaling), ClipActions())

    def sample(self, **kwargs: Any) -> Any:
        try:
            return super().sample(**kwargs)  # type: ignore[misc]
        except RuntimeError as error:
            # RLlib puts one with no message in place of any error from an environment's step.
            if isinstance(error.__cause__, ZooError):
                raise error.__cause__ from None
            raise

    def make_env(self) -> None:
        # Under restart_failed_sub_environments, RLlib calls this while it handles the error.
        if self.env is not None and isinstance(error := sys.exception(), ZooError):
            raise error
        super().make_env()  # type: ignore[misc]
        for env in getattr(self.env.unwrapped, "envs", [self.env]):
            hide_waiting_agents(env.unwrapped)


class ClipActions(ConnectorV2):
    """Clips what the environment gets. The episode keeps the action as it was sampled."""

    def __call__(self, *, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        spaces = get_base_struct_from_space(self.input_action_space)

        def clip(action: Any, episode_id: Any, agent_id: Any, module_id: Any) -> Any:
            return clip_action(action, spaces if agent_id is None else spaces[agent_id])

        self.foreach_batch_item_change_in_place(batch, Columns.ACTIONS_FOR_ENV, clip)
        return batch


class CastActions(ConnectorV2):
    """Gives the environment an action in its space's own dtype, where RLlib keeps 32 bits."""

    def __call__(self, *, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        space = self.input_action_space

        def cast(action: Any, episode_id: Any, agent_id: Any, module_id: Any) -> Any:
            return in_own_dtype(action, space if agent_id is None else space.get(agent_id))

        if Columns.ACTIONS_FOR_ENV not in batch and Columns.ACTIONS in batch:
            batch[Columns.ACTIONS_FOR_ENV] = copy.deepcopy(batch[Columns.ACTIONS])
        if Columns.ACTIONS_FOR_ENV in batch:
            self.foreach_batch_item_change_in_place(batch, Columns.ACTIONS_FOR_ENV, cast)
        return batch


def in_own_dtype(action: Any, space: Any) -> Any:
    """Return a copy of an action, or of a batch of them, in the dtypes of its space."""
    if isinstance(space, Dict):
        return {key: in_own_dtype(value, space[key]) for key, value in action.items()}
    if isinstance(space, Tuple):
        return tuple(map(in_own_dtype, action, space))
    if not isinstance(space, Box | Discrete | MultiBinary | MultiDiscrete):
        return action
    array = np.asarray(action)
    # Another model's fraction is for the environment to round.
    is_fraction = array.dtype.kind == "f" and not is_continuous(space)
    return action if is_fraction else array.astype(space.dtype)[()]
