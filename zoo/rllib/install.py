"""The settings that a zoo model needs in a config, on each stack."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
from ray.rllib.policy.policy import PolicySpec
from ray.rllib.utils import force_list

from ..core.foresight import has_memory
from .callbacks import Callbacks, require_restored
from .config import given
from .config.choice import (
    Choice,
    kept_options,
    kept_settings,
    was_configured,
    with_given_options,
)
from .connectors import EnvToModuleConnectors, LearnerConnectors
from .guard import Record, record_of
from .learners import extended
from .live import read_live
from .model_config import (
    ALGORITHM,
    ASKS_FOR_SHARING,
    KEYWORD_NAMES,
    KEYWORDS,
    MEMORY_WRAPPERS,
    SHARE_LAYERS,
    ZOO_OPTIONS,
    refuse_memory_wrappers,
)
from .pending import PENDING, LoadWeights, Pending
from .runner import ZooEnvRunner
from .support import ON_POLICY, algorithm_of, require_off_policy_fit

# An agent's state has to outlast the end of a batch, for as many steps as it waits for its turn.
_TURN_LOOKBACK = 32
_SINGLE_AGENT_BUFFERS = ("EpisodeReplayBuffer", "PrioritizedEpisodeReplayBuffer")


def install(config: AlgorithmConfig, choice: Choice, module_id: str | None) -> None:
    """Set up the choice for one module, or for all. An error leaves the config as it was."""
    for settings in (config.model, config.model_config, choice.options):
        refuse_memory_wrappers(settings)
    algorithm = algorithm_of(config)
    choice, parsed = with_given_options(config, replace(choice, algorithm=algorithm), module_id)
    if algorithm not in ON_POLICY:
        remembers = has_memory(choice.network_class, parsed)
        require_off_policy_fit(algorithm, parsed, vars(config), remembers)
    if algorithm == "SAC" and choice.all_options.get(SHARE_LAYERS):
        raise ValueError("SAC trains its actor and critics apart: remove vf_share_layers=True.")
    has_own_learner = algorithm == "PPO" and config.enable_rl_module_and_learner
    learner_class = extended(config.learner_class) if has_own_learner else None

    record = record_of(config)
    record.undo(config)
    if module_id is None:
        record.choices.clear()
    record.choices[module_id] = choice
    record.keep(config, "enable_rl_module_and_learner")
    record.keep(config, "framework_str")
    # These have been read by now, and the model will not look at them.
    read = (
        [*parsed.types(), *MEMORY_WRAPPERS]
        if config.enable_rl_module_and_learner
        else [SHARE_LAYERS]
    )
    for key in config.model.keys() & read:
        record.keep(config, f"model.{key}")
    if parsed.gate is not None:
        record.keep(config, "normalize_actions")
    if algorithm == "DQN":
        record.keep(config, "noisy")  # RLlib never tells a module of it.
    if learner_class:
        record.set(config, "_learner_class", learner_class)
    _install_sources(config, record)
    if config.enable_rl_module_and_learner:
        given.warn_of_old_stack_settings(config)
        _fit_replay_buffer(config)
        _install_modules(config, record)
    else:
        _install_models(config, record)


def record_freeze(algorithm: Algorithm, policy_id: str) -> None:
    """Write a model's present options into its algorithm's config, for the next checkpoint."""
    config, saved = algorithm.config, read_live(algorithm)[policy_id]
    options, name = saved.model_config[ZOO_OPTIONS], saved.model_config.get(ALGORITHM, "")
    choice = Choice(saved.model_class, saved.model_class, options, algorithm=name)
    if config.enable_rl_module_and_learner:
        vars(config)["_rl_module_spec"] = _multi_module_spec(config, {policy_id: choice})
    else:
        marks = {KEYWORD_NAMES: list(options)} if was_configured(config) else {}
        model = {"custom_model": saved.model_class, ZOO_OPTIONS: options | marks}
        vars(config)["policies"] = _policies_with(config, {policy_id: model})


def _fit_replay_buffer(config: AlgorithmConfig) -> None:
    """RLlib's buffers for one agent fail on several. A later call may still choose another."""
    settings = getattr(config, "replay_buffer_config", None) or {}
    kind = settings.get("type")
    name = str(getattr(kind, "__name__", kind)).rpartition(".")[2]
    is_rllibs = getattr(kind, "__module__", "ray.").startswith("ray.")
    if config.is_multi_agent and is_rllibs and name in _SINGLE_AGENT_BUFFERS:
        config.replay_buffer_config = settings | {"type": f"MultiAgent{name}"}


def _install_sources(config: AlgorithmConfig, record: Record) -> None:
    sources = {
        policy_id: choice.sources[policy_id]
        for policy_id, choice in record.by_policy(config).items()
        if policy_id in choice.sources
    }
    if not sources:
        return
    record.keep(config, "policies")
    vars(config).setdefault(PENDING, None)
    record.set(config, PENDING, Pending(sources))
    if config.enable_rl_module_and_learner:
        # First, so that the user's callbacks find the weights in place.
        record.set(config, "callbacks_class", [LoadWeights, *force_list(config.callbacks_class)])


def _install_modules(config: AlgorithmConfig, record: Record) -> None:
    spec = config._rl_module_spec
    if list(record.choices) == [None] and not isinstance(spec, MultiRLModuleSpec):
        record.set(config, "_rl_module_spec", _module_spec(config, spec, record.choices[None]))
    else:
        record.set(config, "_rl_module_spec", _multi_module_spec(config, record.by_policy(config)))
        record.keep(config, "policies")

    if config.is_multi_agent and config.episode_lookback_horizon < _TURN_LOOKBACK:
        record.set(config, "episode_lookback_horizon", _TURN_LOOKBACK)
    if not (config.is_multi_agent or config.output or config.env_runner_cls):
        record.set(config, "env_runner_cls", ZooEnvRunner)
        record.keep(config, "policies")
        record.keep(config, "output")

    mask_keys = [choice.all_options.get("mask_key") for choice in record.choices.values()]
    has_gate = any(choice.all_options.get("gate") for choice in record.choices.values())
    connectors = EnvToModuleConnectors(config._env_to_module_connector, mask_keys, has_gate)
    record.set(config, "_env_to_module_connector", connectors)
    record.set(config, "_learner_connector", LearnerConnectors(config._learner_connector))
    on_loaded = [require_restored, *force_list(config.callbacks_on_checkpoint_loaded)]
    record.set(config, "callbacks_on_checkpoint_loaded", on_loaded)


def _multi_module_spec(config: AlgorithmConfig, choices: dict[str, Choice]) -> MultiRLModuleSpec:
    multi = copy.deepcopy(config._rl_module_spec) or RLModuleSpec()
    if not isinstance(multi, MultiRLModuleSpec):
        multi = MultiRLModuleSpec(rl_module_specs={key: replace(multi) for key in config.policies})
    specs = multi.rl_module_specs
    for module_id, choice in choices.items():
        specs[module_id] = _module_spec(config, specs.get(module_id), choice)
    return multi


def _module_spec(
    config: AlgorithmConfig, spec: RLModuleSpec | None, choice: Choice
) -> RLModuleSpec:
    """Keeps the spaces of the user's spec."""
    spec, kept = spec or RLModuleSpec(), kept_settings(config, spec, choice)
    if not (kept or was_configured(config)):
        given.warn_of_dropped(given.in_model_config(spec.model_config), spec.module_class)
    settings = kept | {
        KEYWORDS: choice.options,
        ALGORITHM: choice.algorithm,
        ASKS_FOR_SHARING: choice.asks_for_sharing,
    }
    return replace(spec, module_class=choice.module_class, model_config=settings)


def _install_models(config: AlgorithmConfig, record: Record) -> None:
    shared, models = dict(config.model), {}
    for policy_id, choice in record.by_policy(config).items():
        own = _own_model_settings(config, policy_id)
        if policy_id in record.choices or (ZOO_OPTIONS in own and "custom_model" not in own):
            models[policy_id] = _model_settings(config, shared | own, choice)
    if None in record.choices:
        for key, value in _model_settings(config, shared, record.choices[None]).items():
            record.set(config, f"model.{key}", value)
    # The preprocessor mixes up unsorted keys, rescales some shapes, and turns bytes into floats.
    # It stays on only for RLlib's filter, which cannot read nested observations without it.
    record.keep(config, "observation_filter")
    if config.observation_filter == "NoFilter":
        record.set(config, "_disable_preprocessor_api", True)
    menders = {
        policy_id: choice.mend_policy
        for policy_id, choice in record.by_policy(config).items()
        if choice.mend_policy
    }
    if models or menders:
        specs = _policies_with(config, models)
        for policy_id, mend in menders.items():
            default = config.algo_class.get_default_policy_class(config)
            specs[policy_id].policy_class = mend(specs[policy_id].policy_class or default)
        record.set(config, "policies", specs)
    record.set(config, "callbacks_class", Callbacks.around(config.callbacks_class))


def _model_settings(
    config: AlgorithmConfig, model: Mapping[str, Any], choice: Choice
) -> dict[str, Any]:
    """What changes in the user's `model`."""
    kept, theirs = kept_options(config, model, choice), model.get(ZOO_OPTIONS) or {}
    if not kept and KEYWORD_NAMES not in theirs:
        given.warn_of_dropped(theirs, model.get("custom_model"))
    marks = {KEYWORD_NAMES: list(choice.options), ASKS_FOR_SHARING: choice.asks_for_sharing}
    return {"custom_model": choice.model_class, ZOO_OPTIONS: kept | choice.options | marks}


def _own_model_settings(config: AlgorithmConfig, policy_id: str) -> dict[str, Any]:
    """Those by which one policy departs from the config."""
    spec = config.policies[policy_id] if isinstance(config.policies, dict) else ()
    overrides = (spec if isinstance(spec, PolicySpec) else PolicySpec(*spec)).config
    return overrides.get("model", {}) if isinstance(overrides, dict) else {}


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
