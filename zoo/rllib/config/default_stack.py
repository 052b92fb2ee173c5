"""The settings that a zoo model needs on the default stack."""

import copy
from dataclasses import replace
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
from ray.rllib.utils import force_list

from ..common.algorithms import algorithm_of
from ..common.model_config import (
    ALGORITHM,
    ASKS_FOR_SHARING,
    KEYWORDS,
    MODELV2_DEFAULTS,
    SEQUENCES,
    ZOO_OPTIONS,
    algorithm_in,
    stored_spec,
)
from ..common.versions import (
    replays_nested_observations,
)
from ..default_stack.base import holds_modelv2
from ..default_stack.connectors import EnvToModuleConnectors, LearnerConnectors
from ..fast.env_runner import ZooEnvRunner
from ..policies.saved import Saved
from ..workers import env_runner_class
from . import given, unread
from .callbacks import require_replayable, require_restored
from .choice import Choice
from .record import Record
from .remote_errors import stop_on_zoo_errors

# An agent's state has to outlast the end of a batch, for as many steps as it waits for its turn.
_TURN_LOOKBACK = 32

_DECIDE_SAMPLING = {
    "policies",
    "output",
    "env_runner_cls",
    "_env_to_module_connector",
    "_rl_module_spec",
}

_SINGLE_AGENT_BUFFERS = ("EpisodeReplayBuffer", "PrioritizedEpisodeReplayBuffer")


def kept_settings(config: AlgorithmConfig, choice: Choice, module_id: str | None) -> dict[str, Any]:
    spec = config._rl_module_spec
    if isinstance(spec, MultiRLModuleSpec):
        spec = spec.rl_module_specs.get(module_id or next(iter(config.policies)))
    return _kept_in(config, spec, choice)


def record_options(config: AlgorithmConfig, policy_id: str, saved: Saved) -> None:
    options, algorithm = saved.model_config[ZOO_OPTIONS], algorithm_in(saved.model_config) or ""
    sequences = saved.model_config.get(SEQUENCES, False)
    choice = Choice(saved.model_class, options, algorithm=algorithm, draws_sequences=sequences)
    vars(config)["_rl_module_spec"] = _multi_module_spec(config, {policy_id: choice})


def install(config: AlgorithmConfig, record: Record) -> None:
    _clear_old_model(config, record)
    unread.refuse_old_stack_settings(config, record)
    _refuse_model_settings(config, record)
    _fit_replay_buffer(config)
    _fit_evaluation(config, record)
    for name, value in _sampling_settings(config, record).items():
        record.set(config, name, value)
    if isinstance(config._rl_module_spec, MultiRLModuleSpec):
        record.keep(config, "policies")
    if config.env_runner_cls is ZooEnvRunner:
        record.keep(config, "policies")
        record.keep(config, "output")

    needs_next = any(choice.reads_next_observations for choice in record.choices.values())
    record.set(
        config, "_learner_connector", LearnerConnectors(config._learner_connector, needs_next)
    )
    on_loaded = [require_restored, *force_list(config.callbacks_on_checkpoint_loaded)]
    record.set(config, "callbacks_on_checkpoint_loaded", on_loaded)
    on_init = [stop_on_zoo_errors, *force_list(config.callbacks_on_algorithm_init)]
    if algorithm_of(config) in ("DQN", "SAC") and not replays_nested_observations():
        on_init.insert(0, require_replayable)
    record.set(config, "callbacks_on_algorithm_init", on_init)


def _sampling_settings(config: AlgorithmConfig, record: Record) -> dict[str, Any]:
    """What the env runners of this config need, by the name of the config's attribute."""
    spec: Any = config._rl_module_spec
    if list(record.choices) == [None] and not isinstance(spec, MultiRLModuleSpec):
        spec = _module_spec(config, spec, record.choices[None])
    else:
        spec = _multi_module_spec(config, record.by_policy(config))
    mask_keys = [choice.all_options.get("mask_key") for choice in record.choices.values()]
    has_gate = any(choice.all_options.get("gate") for choice in record.choices.values())
    connectors = EnvToModuleConnectors(config._env_to_module_connector, mask_keys, has_gate)
    settings = {
        "_rl_module_spec": spec,
        "env_runner_cls": env_runner_class(config),
        "_env_to_module_connector": connectors,
    }
    if config.is_multi_agent and config.episode_lookback_horizon < _TURN_LOOKBACK:
        settings["episode_lookback_horizon"] = _TURN_LOOKBACK
    return settings


def _fit_evaluation(config: AlgorithmConfig, record: Record) -> None:
    """Evaluation inherits training's settings, so it needs its own where it samples otherwise."""
    overrides = config.evaluation_config
    if not isinstance(overrides, dict):
        return
    changes = {**overrides.get("multiagent", {}), **overrides}
    if changes.keys() & _DECIDE_SAMPLING:
        evaluation = copy.copy(config)
        vars(evaluation).update(changes)
        record.set(config, "evaluation_config", overrides | _sampling_settings(evaluation, record))


def _refuse_model_settings(config: AlgorithmConfig, record: Record) -> None:
    choices = record.by_policy(config)
    if len(choices) == len(config.policies):  # Else they may be for a model that is not ours.
        for module_id, choice in choices.items():
            unread.refuse_model_settings(config, choice, kept_settings(config, choice, module_id))


def _clear_old_model(config: AlgorithmConfig, record: Record) -> None:
    """The module has taken what it needs from `model`, where RLlib refuses a `custom_model`."""
    keys = ["custom_model", ZOO_OPTIONS]
    if any(holds_modelv2(choice.module_class) for choice in record.choices.values()):
        keys = [key for key in MODELV2_DEFAULTS if not key.startswith("_")]
    for key in keys:
        record.set(config, f"model.{key}", copy.deepcopy(MODELV2_DEFAULTS[key]))


def _fit_replay_buffer(config: AlgorithmConfig) -> None:
    """RLlib's buffers for one agent fail on several. A later call may still choose another."""
    settings = getattr(config, "replay_buffer_config", None) or {}
    kind = settings.get("type")
    name = str(getattr(kind, "__name__", kind)).rpartition(".")[2]
    is_rllibs = getattr(kind, "__module__", "ray.").startswith("ray.")
    if config.is_multi_agent and is_rllibs and name in _SINGLE_AGENT_BUFFERS:
        config.replay_buffer_config = settings | {"type": f"MultiAgent{name}"}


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
    spec, kept = spec or RLModuleSpec(), _kept_in(config, spec, choice)
    if not (kept or _was_configured(config)):
        given.warn_of_dropped(given.in_model_config(spec.model_config), spec.module_class)
    settings = kept | {
        KEYWORDS: choice.options,
        **(
            {ALGORITHM: choice.algorithm}
            if holds_modelv2(choice.module_class)
            else stored_spec(choice.network_class, choice.algorithm)
        ),
        ASKS_FOR_SHARING: choice.asks_for_sharing,
        **({SEQUENCES: True} if choice.draws_sequences else {}),
    }
    return replace(spec, module_class=choice.module_class, model_config=settings)


def _kept_in(config: AlgorithmConfig, spec: RLModuleSpec | None, choice: Choice) -> dict[str, Any]:
    """The model config of the user's spec, unless it was written for another class."""
    if spec is None or (spec.module_class and _was_configured(config)):
        return {}
    is_ours = spec.module_class is None or issubclass(choice.module_class, spec.module_class)
    return given.in_model_config(spec.model_config) if is_ours else {}


def _was_configured(config: AlgorithmConfig) -> bool:
    """Whether it is a built algorithm's, or a checkpoint's, and so has no record to undo."""
    return isinstance(config._env_to_module_connector, EnvToModuleConnectors)
