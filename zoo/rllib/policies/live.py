"""Reads the policies of an Algorithm, a Policy or a model in this process."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module import MultiRLModule, RLModule

from ..common.kinds import has_network, is_modelv2_class, is_policy, model_of
from ..common.tf_variables import session_of
from ..common.versions import pipeline_of
from .modules import saved_module
from .pipelines import FILTER, is_trained, mapping_of, module_preprocessing
from .saved import Saved, without_network

T = TypeVar("T")


def map_models(holder: Any, function: Callable[[Any], T]) -> dict[str, T]:
    """Return the function's result for each model that the holder trains, by policy ID.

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


def policies_of(holder: Any) -> dict[str, Any]:
    """Return the old-stack policies of an Algorithm or a Policy by ID, and {} for all else."""
    if isinstance(holder, Algorithm) and holder.learner_group is None:
        return {key: holder.get_policy(key) for key in sorted(holder.env_runner.policy_map.keys())}
    return {DEFAULT_MODULE_ID: holder} if is_policy(holder) else {}


def read_live(holder: Any) -> dict[str, Saved]:
    if policies_of(holder) or is_modelv2_class(type(holder)):
        from .old_stack.reading import read_model, read_policy

        models = {key: read_policy(policy) for key, policy in policies_of(holder).items()}
        models = models or {DEFAULT_MODULE_ID: read_model(holder)}
    else:
        models = map_models(holder, _read_module)
    if not isinstance(holder, Algorithm):
        return models
    if holder.learner_group is not None:
        pipeline = pipeline_of(holder)
        arguments = None if pipeline is None else pipeline.get_ctor_args_and_kwargs()
        filters = {} if pipeline is None else pipeline.get_state().get(FILTER, {})
        config = vars(holder.config)
        for key, saved in models.items():
            preprocessing = module_preprocessing(
                key, saved.observation_space, config, arguments, filters
            )
            models[key] = replace(saved, preprocessing=preprocessing)
    mapping = mapping_of(vars(holder.config))
    return {
        key: replace(saved, is_trained=is_trained(key, holder.config), mapping=mapping)
        for key, saved in models.items()
    }


def _read_module(module: Any) -> Saved:
    if not has_network(module):
        return without_network(type(module), module.observation_space, module.action_space)
    return saved_module(type(module), module.get_ctor_args_and_kwargs()[1], module.state_dict())


def _on_model(policy: Any, function: Callable[[Any], T]) -> T:
    with session_of(policy):
        return function(model_of(policy))
