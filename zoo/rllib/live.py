"""Reads the policies of an Algorithm, a Policy or a model in this process."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module import MultiRLModule, RLModule
from ray.rllib.models.modelv2 import ModelV2
from ray.rllib.policy.policy import Policy
from ray.rllib.utils.spaces.space_utils import get_original_space

from ..weights.snapshot import Handling
from .handling import FILTER, is_trained, module_handling, policy_handling
from .model_config import ZOO_OPTIONS
from .old_stack import OldStackAdapter
from .saved import Saved, copy_weights, saved_module, without_network
from .tensorflow import read_variables, session_of

LIVE_KINDS = (Algorithm, Policy, RLModule, ModelV2)

T = TypeVar("T")


def map_models(holder: Any, function: Callable[[Any], T]) -> dict[str, T]:
    """The function's result for each model that the holder trains, by policy ID.

    It runs where the model is, which may be a learner's process.
    """
    if isinstance(holder, Algorithm) and holder.learner_group is not None:
        results = holder.learner_group.foreach_learner(
            lambda learner: map_models(learner.module, function)
        )
        return next(iter(results)).get()
    if isinstance(holder, MultiRLModule):
        return {key: function(holder[key].unwrapped()) for key in sorted(holder.keys())}
    if policies := policies_of(holder):
        return {key: _on_model(policy, function) for key, policy in policies.items()}
    model = holder.unwrapped() if isinstance(holder, RLModule) else holder
    return {DEFAULT_MODULE_ID: function(model)}


def policies_of(holder: Any) -> dict[str, Policy]:
    """The old stack's policies; none for anything else."""
    if isinstance(holder, Algorithm) and holder.learner_group is None:
        return {key: holder.get_policy(key) for key in sorted(holder.env_runner.policy_map.keys())}
    return {DEFAULT_MODULE_ID: holder} if isinstance(holder, Policy) else {}


def model_of(policy: Policy) -> Any:
    """A policy with no model, such as a random one, stands for itself."""
    model = getattr(policy, "model", None)
    return model if isinstance(model, ModelV2) else policy


def has_network(model: Any) -> bool:
    return isinstance(model, torch.nn.Module | ModelV2)


def pipeline_of(algorithm: Algorithm) -> Any:
    """The driver's env-to-module pipeline, which is what checkpoints store. Offline, None."""
    runner = algorithm.env_runner
    return algorithm.env_to_module_connector if runner is None else runner._env_to_module


def read_live(holder: Any) -> dict[str, Saved]:
    models = map_models(holder, _read_model)
    for key, policy in policies_of(holder).items():
        pipelines = {"agent": policy.agent_connectors, "action": policy.action_connectors}
        states = {name: pipeline.to_state() for name, pipeline in pipelines.items() if pipeline}
        handling = policy_handling(policy.observation_space, policy.config, states)
        models[key] = replace(
            models[key], observation_space=policy.observation_space, handling=handling
        )
    if not isinstance(holder, Algorithm):
        return models
    if holder.learner_group is not None:
        pipeline = pipeline_of(holder)
        arguments = None if pipeline is None else pipeline.get_ctor_args_and_kwargs()
        filters = {} if pipeline is None else pipeline.get_state().get(FILTER, {})
        config = vars(holder.config)
        for key, saved in models.items():
            handling = module_handling(key, saved.observation_space, config, arguments, filters)
            models[key] = replace(saved, handling=handling)
    return {
        key: replace(saved, is_trained=is_trained(key, holder.config))
        for key, saved in models.items()
    }


def _on_model(policy: Policy, function: Callable[[Any], T]) -> T:
    with session_of(policy):
        return function(model_of(policy))


def _read_model(model: Any) -> Saved:
    if not has_network(model):
        return without_network(type(model), model.observation_space, model.action_space)
    if isinstance(model, RLModule):
        _, arguments = model.get_ctor_args_and_kwargs()
        return saved_module(type(model), arguments, model.state_dict())
    config, is_zoo = model.model_config, isinstance(model, OldStackAdapter)
    if is_zoo:  # Its options may have come as keywords.
        config = {ZOO_OPTIONS: vars(model.wiring.network.options)}
    handling = Handling(get_original_space(model.obs_space), is_known=False)
    saved = Saved(type(model), config, model.obs_space, model.action_space, {}, handling)
    if model.framework == "torch":
        return replace(saved, weights=copy_weights(model.state_dict()))
    return saved.with_keras(model.get_weights() if is_zoo else read_variables(model.variables()))
