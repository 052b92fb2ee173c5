"""What any of RLlib's env runners needs to give right results with a zoo model."""

import sys
from typing import Any

from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.module_to_env import NormalizeAndClipActions
from ray.rllib.core.columns import Columns
from ray.rllib.utils.spaces.space_utils import clip_action, get_base_struct_from_space

from ...spaces.actions import has_unscaled_bounds
from ...spaces.errors import ZooError
from ...wrappers.turns import hide_waiting_agents
from ..common import private


class EnvRunnerFixes:
    """An env runner's mixin that clips half-bounded actions, and lets the zoo's errors rise."""

    env: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # No setting can add a connector here: the user's all come before RLlib's scaling.
        pipeline = private.module_to_env.of(self)
        for scaling in pipeline[NormalizeAndClipActions]:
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
