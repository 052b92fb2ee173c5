"""The settings that a zoo model needs on the old stack."""

import copy
import math
from collections.abc import Mapping
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.evaluation import RolloutWorker
from ray.rllib.policy.policy import PolicySpec

from ..common.algorithms import algorithm_of
from ..common.made_classes import with_mixin
from ..common.model_config import (
    ASKS_FOR_SHARING,
    KEYWORD_NAMES,
    ZOO_OPTIONS,
    stored_spec,
    with_keywords,
)
from ..default_stack.values import DEFAULT_VALUE_CLIP
from ..old_stack.catalog import DISTRIBUTION, model_class_for, model_class_of, register_with_ray
from ..policies.saved import Saved
from . import given
from .models import ResolvedModel
from .old_stack_callbacks import Callbacks, KeepsCallbacks

Models = Mapping[str, ResolvedModel]


class ZooRolloutWorker(KeepsCallbacks, RolloutWorker):
    """RLlib's worker, with the zoo's callbacks whichever the config has."""


def install(config: AlgorithmConfig, models: Models) -> None:
    """Set all that these models, by policy ID, need in a copy of the user's config."""
    # The preprocessor mixes up unsorted keys, rescales some shapes, and turns bytes into floats.
    # It stays on only for RLlib's filter, which cannot read nested observations without it.
    if config.observation_filter == "NoFilter":
        _warn_of_others_inputs(config, models)
        config._disable_preprocessor_api = True
    _install_models(config, models)
    config.callbacks_class = Callbacks.around(config.callbacks_class)
    config.env_runner_cls = with_mixin(config.env_runner_cls or ZooRolloutWorker, KeepsCallbacks)
    overrides = config.evaluation_config if isinstance(config.evaluation_config, dict) else {}
    if keys := overrides.keys() & {"callbacks", "callbacks_class"}:
        ours = {key: Callbacks.around(given.users_own(overrides[key])) for key in keys}
        config.evaluation_config = overrides | ours
    if algorithm_of(config) == "PPO" and config.vf_clip_param == DEFAULT_VALUE_CLIP:
        config.vf_clip_param = math.inf
    if type(config.clip_rewards) is int:  # RLlib passes over a limit that is no float.
        config.clip_rewards = float(config.clip_rewards)


def record_options(config: AlgorithmConfig, policy_id: str, saved: Saved) -> None:
    """Give one policy of a built algorithm's config the options that its model has now."""
    options = saved.model_config[ZOO_OPTIONS]
    if given.is_ours(config.callbacks_class):
        options = options | {KEYWORD_NAMES: list(options)}
    model = {"custom_model": saved.model_class, ZOO_OPTIONS: options}
    vars(config)["policies"] = _policies_with(config, {policy_id: model})  # It is frozen.


def _install_models(config: AlgorithmConfig, models: Models) -> None:
    """Put the model that was asked for all into `model`, and any other into its policy's spec."""
    own_distribution = any(model.needs_own_distribution for model in models.values())
    settings = {key: _model_settings(config, x, own_distribution) for key, x in models.items()}
    may_share = [
        key
        for key, model in models.items()
        if model.target.request.module_id is None
        and not given.policy_settings(config, key).keys() & {"custom_model", ZOO_OPTIONS}
    ]
    if may_share:
        first = may_share[0]
        config.model = config.model | settings[first]
        for key in may_share:
            if models[key].is_like(models[first]):
                del settings[key]
    if settings or config.framework_str != "torch":
        config.policies = _policies_with(config, settings)
    if config.framework_str != "torch":
        from ..old_stack.tf.policies import with_keras_fixes

        default = config.algo_class.get_default_policy_class(config)
        for key in models:
            config.policies[key].policy_class = with_keras_fixes(
                config.policies[key].policy_class or default
            )


def _model_settings(
    config: AlgorithmConfig, model: ResolvedModel, sets_distribution: bool
) -> dict[str, Any]:
    """Return what changes in a policy's `model`."""
    network_class = model.target.model.cls
    unlisted = model.implied | stored_spec(network_class, algorithm_of(config))
    options = with_keywords(model.kept[ZOO_OPTIONS], model.keywords, unlisted)
    settings = {
        "custom_model": model_class_for(network_class, config.framework_str != "torch"),
        ZOO_OPTIONS: options | {ASKS_FOR_SHARING: model.asks_for_sharing},
    }
    # One policy's would else be handed down to another's. The model refuses a user's own.
    if sets_distribution:
        register_with_ray([])
        users = given.model_settings(config, model.target.policy_id).get("custom_action_dist")
        if users in (None, DISTRIBUTION):
            settings["custom_action_dist"] = DISTRIBUTION if model.needs_own_distribution else None
    return settings


def _policies_with(config: AlgorithmConfig, models: dict[str, Any]) -> dict[str, PolicySpec]:
    """Return a copy of every policy's spec, with these model settings in theirs."""
    policies = copy.deepcopy(config.policies)
    by_id = policies if isinstance(policies, dict) else dict.fromkeys(policies, ())
    specs = {key: _as_spec(spec) for key, spec in by_id.items()}
    for policy_id, model in models.items():
        spec = specs[policy_id]
        if isinstance(spec.config, AlgorithmConfig):
            spec.config = spec.config.copy(copy_frozen=False).training(model=model)
            spec.config.experimental(_disable_preprocessor_api=config._disable_preprocessor_api)
        else:
            overrides = spec.config or {}
            spec.config = overrides | {"model": overrides.get("model", {}) | model}
    return specs


def _as_spec(spec: Any) -> PolicySpec:
    if isinstance(spec, dict):  # As `to_dict` and `get_state` give it.
        return PolicySpec.from_state(spec)
    return spec if isinstance(spec, PolicySpec) else PolicySpec(*spec)


def _warn_of_others_inputs(config: AlgorithmConfig, models: Models) -> None:
    """Warn that other policies lose their preprocessors, as RLlib has one switch for all."""
    if config._disable_preprocessor_api:
        return
    cache = next(iter(models.values())).target.request.cache
    for policy_id in sorted(set(config.policies) - models.keys()):
        model_class = model_class_of(given.model_settings(config, policy_id))
        if model_class and not hasattr(model_class, "network_class"):
            cache.warn(
                "zoo.configure switches RLlib's preprocessor off for every policy. The model of "
                f"{policy_id!r} then gets discrete observations as integers, and nested ones "
                "unflattened. If it needs them flat, name the zoo's model by a custom_model "
                "string, and leave out zoo.configure."
            )
