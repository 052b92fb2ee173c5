"""What `configure` adds to the old stack's callbacks. Checkpoints store these classes' names."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import gymnasium
import numpy as np
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.connector import AgentConnector, ConnectorContext
from ray.rllib.connectors.registry import register_connector
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils.spaces.space_utils import get_original_space

from ..spaces.actions import Actions
from ..spaces.masks import FILTER_ADVICE, find_mask
from ..spaces.parts import observation_parts
from .modelv2 import ZooModel


class Callbacks:
    """Adds the checks that need more than a model can see, and passes every call to the user's."""

    users: ClassVar[Callable[[], Any]] = RLlibCallback

    @classmethod
    def around(cls, users: Callable[[], Any]) -> type[Self]:
        # A class, since a policy calls `on_learn_on_batch` for no other kind of factory.
        return cls if users is cls.users else type(cls.__name__, (cls,), {"users": users})

    def __init__(self) -> None:
        self._users = type(self).users()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_users"), name)

    def on_sub_environment_created(self, *, sub_environment: Any, **kwargs: Any) -> None:
        self._users.on_sub_environment_created(sub_environment=sub_environment, **kwargs)
        # RLlib would trip over these spaces before it builds the model, and name no fix.
        if isinstance(sub_environment, gymnasium.Env) and not isinstance(
            sub_environment.unwrapped, MultiAgentEnv
        ):
            observation_parts(sub_environment.observation_space)
            Actions(sub_environment.action_space)

    def on_create_policy(self, *, policy_id: str, policy: Any) -> None:
        if policy.is_recurrent():
            _put_observations_last(policy)
        model = getattr(policy, "unwrapped_model", None)
        if isinstance(model, ZooModel):
            _refuse_harmful_filter(policy.config["observation_filter"], model)
            # RLlib calls this again for every policy when one is added.
            if model.wiring.mask and not policy.agent_connectors[RequireLegalAction]:
                context = ConnectorContext.from_policy(policy)
                policy.agent_connectors.prepend(RequireLegalAction(context, model.wiring.mask.name))
        self._users.on_create_policy(policy_id=policy_id, policy=policy)


def _put_observations_last(policy: Any) -> None:
    """Multi-agent training takes `len` of a batch's first column, so that must not be nested."""
    for column in (SampleBatch.OBS, SampleBatch.NEXT_OBS):
        if column in policy.view_requirements:
            policy.view_requirements[column] = policy.view_requirements.pop(column)


def _refuse_harmful_filter(name: str, model: ZooModel) -> None:
    if name == "NoFilter":
        return
    if model.wiring.mask:
        raise ValueError(
            f"observation_filter={name!r} would change the mask {model.wiring.mask.name!r}. "
            f"{FILTER_ADVICE}"
        )
    for part in model.wiring.network.inputs:
        if part.space.dtype == np.uint8 and len(part.shape) > 1:
            raise ValueError(
                f"observation_filter={name!r} would ruin the uint8 image {part.name!r}. Remove "
                "the filter: zoo_impala and zoo_lstm scale such images themselves."
            )
    if model.preprocessing.rescaled:
        raise ValueError(
            f"observation_filter={name!r} needs RLlib's preprocessor, which takes an entry of "
            "shape (128,) for Atari RAM. Remove the filter, and normalise in an environment "
            "wrapper, such as gymnasium.wrappers.NormalizeObservation."
        )


class RequireLegalAction(AgentConnector):
    """Checks the mask of each observation on which the agent must act."""

    NAME = "zoo.RequireLegalAction"

    def __init__(self, ctx: ConnectorContext, mask_key: str) -> None:
        super().__init__(ctx)
        space = get_original_space(ctx.observation_space)
        self._mask_key = mask_key
        self._mask = find_mask(space, mask_key, Actions(ctx.action_space))

    def transform(self, ac_data: Any) -> Any:
        step = ac_data.data
        is_over = step.get(SampleBatch.TERMINATEDS) or step.get(SampleBatch.TRUNCATEDS)
        if self._mask and not is_over:
            self._mask.require_legal_action(step[SampleBatch.NEXT_OBS])
        return ac_data

    def to_state(self) -> tuple[str, str]:
        return self.NAME, self._mask_key

    @staticmethod
    def from_state(ctx: ConnectorContext, params: str) -> "RequireLegalAction":
        return RequireLegalAction(ctx, params)


register_connector(RequireLegalAction.NAME, RequireLegalAction)
