"""The settings that a zoo model needs in a config, on each stack."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
from ray.rllib.policy.policy import PolicySpec
from ray.rllib.utils import force_list

from ..networks.lstm import SeparateLSTM
from ..weights.snapshot import Snapshot
from .callbacks import Callbacks, require_restored
from .connectors import EnvToModuleConnectors, LearnerConnectors
from .guard import Record, record_of
from .learners import extended
from .live import read_live
from .model_config import MEMORY_WRAPPERS, SHARE_LAYERS, ZOO_OPTIONS, refuse_memory_wrappers
from .old_stack import OldStackAdapter
from .pending import PENDING, LoadWeights, Pending
from .rlmodule import ZooModule
from .runner import ZooEnvRunner
from .support import algorithm_of, require_off_policy_fit

# An agent's state has to outlast the end of a batch, for as many steps as it waits for its turn.
_TURN_LOOKBACK = 32


@dataclass(frozen=True)
class Choice:
    module_class: type[ZooModule]
    model_class: type[OldStackAdapter]
    options: dict[str, Any]
    sources: dict[str, Snapshot] = field(default_factory=dict)
    """The weights to start from, by the ID of the policy that gets them."""
    mend_policy: Callable[[type], type] | None = None
    """Gives the policy class that the model needs, for the one that would have been used."""


def install(config: AlgorithmConfig, choice: Choice, module_id: str | None) -> None:
    """Set up the choice for one module, or for all. An error leaves the config as it was."""
    for settings in (config.model, config.model_config, choice.options):
        refuse_memory_wrappers(settings)
    options = _asked_of_rllib(config, choice) | choice.options
    if not config.normalize_actions:
        options["normalize_actions"] = False
    network_class, algorithm = choice.module_class.network_class, algorithm_of(config)
    parsed = network_class.Options.parse(options)
    require_off_policy_fit(algorithm, parsed, vars(config), issubclass(network_class, SeparateLSTM))
    if algorithm == "SAC" and options.get(SHARE_LAYERS):
        raise ValueError("SAC trains its actor and critics apart: remove vf_share_layers=True.")
    has_own_learner = algorithm == "PPO" and config.enable_rl_module_and_learner
    learner_class = extended(config.learner_class) if has_own_learner else None
    choice = replace(choice, options={name: getattr(parsed, name) for name in options})

    record = record_of(config)
    record.undo(config)
    if module_id is None:
        record.choices.clear()
    record.choices[module_id] = choice
    record.keep(config, "enable_rl_module_and_learner")
    record.keep(config, "framework_str")
    # `_asked_of_rllib` has read these, and the model will not.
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
        _install_modules(config, record)
    else:
        _install_models(config, record)


def record_freeze(algorithm: Algorithm, policy_id: str) -> None:
    """Write a model's present options into its algorithm's config, for the next checkpoint."""
    config, saved = algorithm.config, read_live(algorithm)[policy_id]
    choice = Choice(saved.model_class, saved.model_class, saved.model_config[ZOO_OPTIONS])
    if config.enable_rl_module_and_learner:
        vars(config)["_rl_module_spec"] = _multi_module_spec(config, {policy_id: choice})
    else:
        vars(config)["policies"] = _policies_with(config, {policy_id: _model_settings(choice)})


def _asked_of_rllib(config: AlgorithmConfig, choice: Choice) -> dict[str, Any]:
    """What the user set in RLlib's places, where the model itself could not tell that."""
    defaults = config.algo_class.get_default_config().model
    changed = {key: value for key, value in config.model.items() if value != defaults.get(key)}
    if not config.enable_rl_module_and_learner:
        return {SHARE_LAYERS: changed[SHARE_LAYERS]} if SHARE_LAYERS in changed else {}

    # A module never sees `config.model`, and cannot tell who set `vf_share_layers`.
    names = choice.module_class.network_class.Options.types()
    seen = config._model_config if isinstance(config._model_config, dict) else {}
    asked = {name: changed[name] for name in names if name in changed and name not in seen}
    return asked | ({SHARE_LAYERS: seen[SHARE_LAYERS]} if SHARE_LAYERS in seen else {})


def _choices_by_policy(
    config: AlgorithmConfig, choices: dict[str | None, Choice]
) -> dict[str, Choice]:
    found = {key: choices.get(key, choices.get(None)) for key in config.policies}
    return {key: choice for key, choice in found.items() if choice}


def _install_sources(config: AlgorithmConfig, record: Record) -> None:
    sources = {
        policy_id: choice.sources[policy_id]
        for policy_id, choice in _choices_by_policy(config, record.choices).items()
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
    given = config._rl_module_spec
    if list(record.choices) == [None] and not isinstance(given, MultiRLModuleSpec):
        record.set(config, "_rl_module_spec", _module_spec(given, record.choices[None]))
    else:
        record.set(config, "_rl_module_spec", _multi_module_spec(config, record.choices))
        record.keep(config, "policies")

    if config.is_multi_agent and config.episode_lookback_horizon < _TURN_LOOKBACK:
        record.set(config, "episode_lookback_horizon", _TURN_LOOKBACK)
    if not (config.is_multi_agent or config.output or config.env_runner_cls):
        record.set(config, "env_runner_cls", ZooEnvRunner)
        record.keep(config, "policies")
        record.keep(config, "output")

    mask_keys = [choice.options.get("mask_key") for choice in record.choices.values()]
    has_gate = any(choice.options.get("gate") for choice in record.choices.values())
    connectors = EnvToModuleConnectors(config._env_to_module_connector, mask_keys, has_gate)
    record.set(config, "_env_to_module_connector", connectors)
    record.set(config, "_learner_connector", LearnerConnectors(config._learner_connector))
    on_loaded = [require_restored, *force_list(config.callbacks_on_checkpoint_loaded)]
    record.set(config, "callbacks_on_checkpoint_loaded", on_loaded)


def _multi_module_spec(
    config: AlgorithmConfig, choices: dict[str | None, Choice]
) -> MultiRLModuleSpec:
    multi = copy.deepcopy(config._rl_module_spec) or RLModuleSpec()
    if not isinstance(multi, MultiRLModuleSpec):
        multi = MultiRLModuleSpec(rl_module_specs={key: replace(multi) for key in config.policies})
    specs = multi.rl_module_specs
    for module_id, choice in _choices_by_policy(config, choices).items():
        specs[module_id] = _module_spec(specs.get(module_id), choice)
    return multi


def _module_spec(given: RLModuleSpec | None, choice: Choice) -> RLModuleSpec:
    """Keeps the given spec's spaces, and its model config unless that is another class's."""
    spec = given or RLModuleSpec()
    model_config = {} if spec.module_class else spec._get_model_config()
    return replace(
        spec,
        module_class=choice.module_class,
        model_config=model_config | {ZOO_OPTIONS: choice.options},
    )


def _install_models(config: AlgorithmConfig, record: Record) -> None:
    models = {module_id: _model_settings(choice) for module_id, choice in record.choices.items()}
    for key, value in models.pop(None, {}).items():
        record.set(config, f"model.{key}", value)
    # The preprocessor mixes up unsorted keys, rescales some shapes, and turns bytes into floats.
    # It stays on only for RLlib's filter, which cannot read nested observations without it.
    record.keep(config, "observation_filter")
    if config.observation_filter == "NoFilter":
        record.set(config, "_disable_preprocessor_api", True)
    menders = {
        policy_id: choice.mend_policy
        for policy_id, choice in _choices_by_policy(config, record.choices).items()
        if choice.mend_policy
    }
    if models or menders:
        specs = _policies_with(config, models)
        for policy_id, mend in menders.items():
            default = config.algo_class.get_default_policy_class(config)
            specs[policy_id].policy_class = mend(specs[policy_id].policy_class or default)
        record.set(config, "policies", specs)
    record.set(config, "callbacks_class", Callbacks.around(config.callbacks_class))


def _model_settings(choice: Choice) -> dict[str, Any]:
    return {"custom_model": choice.model_class, ZOO_OPTIONS: choice.options}


def _policies_with(config: AlgorithmConfig, models: dict[Any, Any]) -> dict[str, PolicySpec]:
    """A copy of every policy's spec, with these model settings in theirs."""
    policies = copy.deepcopy(config.policies)
    given = policies if isinstance(policies, dict) else dict.fromkeys(policies, ())
    specs = {key: s if isinstance(s, PolicySpec) else PolicySpec(*s) for key, s in given.items()}
    for policy_id, model in models.items():
        spec = specs[policy_id]
        if isinstance(spec.config, AlgorithmConfig):
            spec.config = spec.config.copy(copy_frozen=False).training(model=model)
            spec.config.experimental(_disable_preprocessor_api=config._disable_preprocessor_api)
        else:
            overrides = spec.config or {}
            spec.config = overrides | {"model": overrides.get("model", {}) | model}
    return specs
