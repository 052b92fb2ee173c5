"""The settings that a zoo model needs on the old stack."""

import copy
import logging
from collections.abc import Mapping
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.evaluation import RolloutWorker
from ray.rllib.policy.policy import PolicySpec

from ..common.made_classes import with_mixin
from ..common.model_config import ASKS_FOR_SHARING, KEYWORD_NAMES, SPEC, ZOO_OPTIONS, stored_spec
from ..old_stack.catalog import DISTRIBUTION, model_class_for, model_class_of, tell_ray
from ..policies.saved import Saved
from . import given, unread
from .choice import Choice
from .guard import record_of
from .old_stack_callbacks import Callbacks, LoadsWeights
from .record import Record

logger = logging.getLogger(__name__)


def kept_settings(config: AlgorithmConfig, choice: Choice, module_id: str | None) -> dict[str, Any]:
    return {ZOO_OPTIONS: _kept_options(config, config.model, choice)}


def record_options(config: AlgorithmConfig, policy_id: str, saved: Saved) -> None:
    options = saved.model_config[ZOO_OPTIONS]
    marks = {KEYWORD_NAMES: list(options)} if _was_configured(config) else {}
    model = {"custom_model": saved.model_class, ZOO_OPTIONS: options | marks}
    vars(config)["policies"] = _policies_with(config, {policy_id: model})


def install(config: AlgorithmConfig, record: Record) -> None:
    shared, models = dict(config.model), {}
    for policy_id, choice in record.by_policy(config).items():
        own = given.own_model_settings(config, policy_id)
        if len(record.by_policy(config)) == len(config.policies):  # Else they may be another's.
            unread.refuse_model_settings(config, choice, own)
        if policy_id in record.choices or (ZOO_OPTIONS in own and "custom_model" not in own):
            models[policy_id] = _model_settings(config, shared | own, choice)
    if None in record.choices:
        for key, value in _model_settings(config, shared, record.choices[None]).items():
            record.set(config, f"model.{key}", value)
    # The preprocessor mixes up unsorted keys, rescales some shapes, and turns bytes into floats.
    # It stays on only for RLlib's filter, which cannot read nested observations without it.
    record.keep(config, "observation_filter")
    if config.observation_filter == "NoFilter":
        _warn_of_others_inputs(config, record)
        record.set(config, "_disable_preprocessor_api", True)
    if config.framework_str != "torch":
        from ..old_stack.tf.policies import mended

        specs = _policies_with(config, models)
        default = config.algo_class.get_default_policy_class(config)
        for policy_id in record.by_policy(config):
            specs[policy_id].policy_class = mended(specs[policy_id].policy_class or default)
        record.set(config, "policies", specs)
    elif models:
        record.set(config, "policies", _policies_with(config, models))
    record.set(config, "callbacks_class", Callbacks.around(config.callbacks_class))
    overrides = config.evaluation_config if isinstance(config.evaluation_config, dict) else {}
    if keys := overrides.keys() & {"callbacks", "callbacks_class"}:
        ours = {key: Callbacks.around(overrides[key]) for key in keys}
        record.set(config, "evaluation_config", overrides | ours)
    if type(config.clip_rewards) is int:  # RLlib passes over a limit that is no float.
        record.set(config, "clip_rewards", float(config.clip_rewards))


def worker_with_weights(users: type | None) -> type:
    """Return the class of a worker that loads the pending weights if no callback of ours will."""
    return with_mixin(users or RolloutWorker, LoadsWeights)


def _warn_of_others_inputs(config: AlgorithmConfig, record: Record) -> None:
    """RLlib has one switch for the preprocessors of all policies."""
    others = [key for key in config.policies if key not in record.by_policy(config)]
    for policy_id in () if config._disable_preprocessor_api else others:
        model_class = model_class_of(given.model_of_policy(config, policy_id))
        if model_class and not hasattr(model_class, "network_class"):
            logger.warning(
                "zoo.configure switches RLlib's preprocessor off for every policy. The model of %r "
                "then gets discrete observations as integers, and nested ones unflattened. If it "
                "needs them flat, name the zoo's model by a custom_model string, and leave out "
                "zoo.configure.",
                policy_id,
            )


def _model_settings(
    config: AlgorithmConfig, model: Mapping[str, Any], choice: Choice
) -> dict[str, Any]:
    """What changes in the user's `model`."""
    kept, theirs = _kept_options(config, model, choice), model.get(ZOO_OPTIONS) or {}
    if not kept and KEYWORD_NAMES not in theirs:
        given.warn_of_dropped(theirs, model.get("custom_model"))
    marks = {KEYWORD_NAMES: list(choice.options), ASKS_FOR_SHARING: choice.asks_for_sharing}
    marks |= stored_spec(choice.network_class, choice.algorithm)
    model_class = model_class_for(choice.network_class, config.framework_str != "torch")
    settings = {"custom_model": model_class, ZOO_OPTIONS: kept | choice.options | marks}
    # One policy's would else be handed down to another's. The model refuses a user's own.
    if any(own.needs_own_distribution for own in record_of(config).choices.values()):
        tell_ray([])
        if model.get("custom_action_dist") in (None, DISTRIBUTION):
            settings["custom_action_dist"] = DISTRIBUTION if choice.needs_own_distribution else None
    return settings


def _policies_with(config: AlgorithmConfig, models: dict[Any, Any]) -> dict[str, PolicySpec]:
    """A copy of every policy's spec, with these model settings in theirs."""
    policies = copy.deepcopy(config.policies)
    by_id = policies if isinstance(policies, dict) else dict.fromkeys(policies, ())
    specs = {key: s if isinstance(s, PolicySpec) else PolicySpec(*s) for key, s in by_id.items()}
    for policy_id, model in models.items():
        spec = specs[policy_id]
        if isinstance(spec.config, AlgorithmConfig):
            spec.config = spec.config.copy(copy_frozen=False).training(model=model)
            spec.config.experimental(_disable_preprocessor_api=config._disable_preprocessor_api)
        else:
            overrides = spec.config or {}
            spec.config = overrides | {"model": overrides.get("model", {}) | model}
    return specs


def _kept_options(
    config: AlgorithmConfig, model: Mapping[str, Any], choice: Choice
) -> dict[str, Any]:
    """The user's `custom_model_config` on the old stack, unless it was for another model."""
    options = model.get(ZOO_OPTIONS) or {}
    if KEYWORD_NAMES in options:  # A second call replaces the first.
        earlier = {*options[KEYWORD_NAMES], KEYWORD_NAMES, ASKS_FOR_SHARING, SPEC}
        return {name: value for name, value in options.items() if name not in earlier}
    model_class = model_class_of(model)
    is_same = getattr(model_class, "network_class", None) is choice.network_class
    # Release 0.1.0 left nothing but its keywords there.
    return dict(options) if model_class is None or (is_same and not _was_configured(config)) else {}


def _was_configured(config: AlgorithmConfig) -> bool:
    callbacks = config.callbacks_class
    return isinstance(callbacks, type) and issubclass(callbacks, Callbacks)
