"""Fits one of RLlib's policies, and its connectors, to a zoo model."""

from typing import Any

import gymnasium
import numpy as np
from ray.rllib.connectors.action.clip import ClipActionsConnector
from ray.rllib.connectors.action.normalize import NormalizeActionsConnector
from ray.rllib.connectors.connector import ConnectorContext
from ray.rllib.connectors.util import maybe_get_filters_for_syncing
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils.exploration import EpsilonGreedy, Random

from ...spaces import gates
from ...spaces.actions import has_unscaled_bounds
from ...spaces.masks import FILTER_ADVICE
from ...spaces.parts import IntegerPart
from ..common.restoring import require_same_parameters
from .adapter import OldStackAdapter
from .connectors import CopyStep, RequireLegalAction


def prepare_policy(policy: Any) -> None:
    if policy.is_recurrent():
        _put_observations_last(policy)
    model = getattr(policy, "model", None)
    if isinstance(model, OldStackAdapter):
        _refuse_harmful_filter(policy.config["observation_filter"], model)
        for optimizer in policy._optimizers if policy.framework == "torch" else []:
            optimizer.register_load_state_dict_pre_hook(require_same_parameters)
        _refuse_random_exploration(policy, model)
        _check_live_steps(policy, model)


def mend_connectors(worker: Any) -> None:
    """Add our connectors where they are missing: a restore replaces them, and tells no one."""
    for policy_id, policy in list(worker.policy_map.cache.items()):
        if policy.agent_connectors:
            if isinstance(model := getattr(policy, "model", None), OldStackAdapter):
                _check_live_steps(policy, model)
            if not policy.agent_connectors[CopyStep]:
                policy.agent_connectors.prepend(CopyStep(ConnectorContext.from_policy(policy)))
            _clip_unscaled_actions(policy)
        # Else the workers would go on merging the filters that they had before.
        maybe_get_filters_for_syncing(worker, policy_id)


def _check_live_steps(policy: Any, model: OldStackAdapter) -> None:
    if not policy.agent_connectors[RequireLegalAction]:
        policy.agent_connectors.prepend(RequireLegalAction(ConnectorContext.from_policy(policy)))
    [connector] = policy.agent_connectors[RequireLegalAction]
    connector.policy = model.zoo_policy


def _clip_unscaled_actions(policy: Any) -> None:
    pipeline = policy.action_connectors
    is_unclipped = pipeline[NormalizeActionsConnector] and not pipeline[ClipActionsConnector]
    if is_unclipped and has_unscaled_bounds(policy.action_space):
        clipping = ClipActionsConnector(ConnectorContext.from_policy(policy))
        pipeline.insert_after(NormalizeActionsConnector.__name__, clipping)


def spare_needless_padding(algorithm: Any) -> None:
    """Stop APPO and IMPALA from padding a batch that they take for no whole number of fragments.

    They measure it by `len` of the observations, which for a Dict counts its entries. But the
    batches of a single agent always fit.
    """
    policy, config = algorithm.get_policy(), algorithm.config
    if config.is_multi_agent or config.batch_mode != "truncate_episodes":
        return
    if isinstance(policy.model, OldStackAdapter) and policy.get_batch_divisibility_req() > 1:
        by_worker = algorithm.env_runner_group.foreach_env(has_one_agent)
        if {answer for answers in by_worker for answer in answers} == {True}:
            policy.batch_divisibility_req = policy._batch_divisibility_req = 1


def has_one_agent(env: Any) -> bool:
    return isinstance(env, gymnasium.Env) and not isinstance(env.unwrapped, MultiAgentEnv)


def _put_observations_last(policy: Any) -> None:
    """Reorder the columns: multi-agent training takes `len` of the first, which must be flat."""
    for column in (SampleBatch.OBS, SampleBatch.NEXT_OBS):
        if column in policy.view_requirements:
            policy.view_requirements[column] = policy.view_requirements.pop(column)


def _refuse_random_exploration(policy: Any, model: OldStackAdapter) -> None:
    """Refuse exploration that draws from the whole action space, whatever the logits forbid."""
    exploration = getattr(policy.exploration, "sub_exploration", policy.exploration)
    starts_random = getattr(exploration, "random_timesteps", 0) > 0
    if not (starts_random or isinstance(exploration, EpsilonGreedy | Random)):
        return
    if model.zoo_policy.restricts_actions:
        raise ValueError(
            f"exploration_config={policy.config['exploration_config']} draws random actions, "
            "among them those that a mask, a gate or an absent row rules out. Remove it, and "
            "raise entropy_coeff to explore more."
        )


def _refuse_harmful_filter(name: str, model: OldStackAdapter) -> None:
    if name == "NoFilter":
        return
    if mask := model.zoo_policy.actions.mask:
        raise ValueError(
            f"observation_filter={name!r} would change the mask {mask.name!r}. {FILTER_ADVICE}"
        )
    if model.zoo_policy.gate:
        raise ValueError(
            f"observation_filter={name!r} changes the observation. {gates.FILTER_ADVICE}"
        )
    for part in model.zoo_policy.layout.inputs:
        if isinstance(part, IntegerPart):
            raise ValueError(
                f"observation_filter={name!r} would ruin the indices in {part.name!r}. Remove the "
                "filter: the option normalize_observations=True spares them."
            )
        if part.space.dtype == np.uint8 and part.is_image:
            raise ValueError(
                f"observation_filter={name!r} would ruin the uint8 image {part.name!r}. Remove "
                "the filter: zoo_impala scales such images itself, and zoo_lstm those of three "
                "axes."
            )
    if model.flattening.rescaled:
        raise ValueError(
            f"observation_filter={name!r} needs RLlib's preprocessor, which takes an entry of "
            "shape (128,) for Atari RAM. Remove the filter, and normalise in an environment "
            "wrapper, such as gymnasium.wrappers.NormalizeObservation, after FlattenObservation "
            "for a Dict or a Tuple."
        )
