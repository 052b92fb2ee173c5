"""The settings that a zoo model needs on the default stack."""

import copy
from collections.abc import Mapping
from dataclasses import is_dataclass, replace
from pydoc import locate
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
from ray.rllib.offline.offline_prelearner import OfflinePreLearner
from ray.rllib.utils import force_list
from ray.rllib.utils.replay_buffers import PrioritizedEpisodeReplayBuffer

from ..common import private
from ..common.algorithms import IMITATING, WITHOUT_MEMORY, algorithm_of
from ..common.made_classes import with_mixin
from ..common.model_config import (
    ALGORITHM,
    ASKS_FOR_SHARING,
    KEYWORDS,
    MODELV2_DEFAULTS,
    SEQUENCES,
    ZOO_OPTIONS,
    stored_spec,
)
from ..common.versions import (
    replays_nested_observations,
    require_offline_sequences,
    require_replayed_sequences,
)
from ..default_stack.connectors import EnvToModuleConnectors, LearnerConnectors
from ..default_stack.demonstrations import PreparesDemonstrations
from ..policies.saved import Saved
from ..workers import env_runner_class, learner_class
from . import given
from .callbacks import raise_learners_faults, require_replayable, require_restored
from .models import ResolvedModel
from .own_modules import install_freezing
from .start_weights import PENDING, LoadWeights, OnAlgorithmInit

Models = Mapping[str, ResolvedModel]

# An agent's state has to outlast the end of a batch, for as many steps as it waits for its turn.
_TURN_LOOKBACK = 32

_DECIDE_SAMPLING = {
    "policies",
    "output",
    "env_runner_cls",
    private.env_to_module_connector.name,
    private.rl_module_spec.name,
}

_SINGLE_AGENT_BUFFERS = ("EpisodeReplayBuffer", "PrioritizedEpisodeReplayBuffer")


def install(config: AlgorithmConfig, models: Models) -> None:
    """Set all that these models, by policy ID, need in a copy of the user's config."""
    algorithm = algorithm_of(config)
    _clear_model(config, models)
    _fit_replay_buffer(config)
    for model in models.values():
        if model.sequence_length:
            _draw_sequences(config, algorithm, model.sequence_length)
    _install_learner(config, algorithm, models)
    install_freezing(config, models)
    _fit_evaluation(config, models)
    vars(config).update(_sampling_settings(config, models))
    _install_callbacks(config, algorithm)


def record_options(config: AlgorithmConfig, policy_id: str, saved: Saved) -> None:
    """Give one policy of a built algorithm's config the options that its model has now."""
    spec = given.spec_of(config, policy_id)
    settings = given.changed_model_config(spec.model_config)
    settings[KEYWORDS] = saved.model_config[ZOO_OPTIONS]
    specs = {policy_id: replace(spec, module_class=saved.model_class, model_config=settings)}
    vars(config)[private.rl_module_spec.name] = _multi_module_spec(config, specs)  # It is frozen.


def _install_callbacks(config: AlgorithmConfig, algorithm: str) -> None:
    """Add our callbacks as functions, so that the config's dict may get other "callbacks".

    `Tuner.restore` finds each callback of an earlier experiment by its place in these settings,
    so the user's have to keep their places.
    """
    on_init = config.callbacks_on_algorithm_init
    first, *others = force_list(on_init) or [None]
    ours = OnAlgorithmInit(first)
    on_init = [ours, *others] if isinstance(on_init, list | tuple) else ours
    if algorithm in ("DQN", "SAC") and not replays_nested_observations():
        on_init = [require_replayable, *force_list(on_init)]
    config.callbacks_on_algorithm_init = on_init
    on_loaded = force_list(config.callbacks_on_checkpoint_loaded)
    config.callbacks_on_checkpoint_loaded = [require_restored, *on_loaded]
    if algorithm in ("APPO", "IMPALA"):
        on_result = force_list(config.callbacks_on_train_result)
        config.callbacks_on_train_result = [raise_learners_faults, *on_result]
    if PENDING in vars(config):
        # RLlib calls classes before functions, and the user's should find the weights in place.
        config.callbacks_class = [LoadWeights, *force_list(config.callbacks_class)]


def _install_learner(config: AlgorithmConfig, algorithm: str, models: Models) -> None:
    mixins = [model.learner_mixin for model in models.values() if model.learner_mixin]
    private.learner_class.set(config, learner_class(config, algorithm, mixins))
    needs_next = any(model.reads_next_observations for model in models.values())
    connectors = LearnerConnectors(private.learner_connector.of(config), needs_next)
    private.learner_connector.set(config, connectors)
    if algorithm in IMITATING:
        users = config.prelearner_class
        config.prelearner_class = with_mixin(users or OfflinePreLearner, PreparesDemonstrations)
        # RLlib's importance sampling reads the data with its own class, but only if none is set.
        if users is None and vars(config).get("offline_evaluation_type") in ("is", "pdis"):
            overrides = config.evaluation_config or {}
            config.evaluation_config = {"prelearner_class": None, **overrides}


def _sampling_settings(config: AlgorithmConfig, models: Models) -> dict[str, Any]:
    """Return what this config's env runners need, by the name of the config's attribute."""
    mask_keys = [*dict.fromkeys(model.mask_key for model in models.values())]
    has_gate = any(model.has_gate for model in models.values())
    users = private.env_to_module_connector.of(config)
    settings = {
        private.rl_module_spec.name: _spec_for_all(config, models),
        "env_runner_cls": env_runner_class(config),
        private.env_to_module_connector.name: EnvToModuleConnectors(users, mask_keys, has_gate),
    }
    if config.is_multi_agent and config.episode_lookback_horizon < _TURN_LOOKBACK:
        settings["episode_lookback_horizon"] = _TURN_LOOKBACK
    return settings


def _fit_evaluation(config: AlgorithmConfig, models: Models) -> None:
    """Give evaluation its own sampling settings, where it overrides what decides them."""
    overrides = config.evaluation_config
    if not isinstance(overrides, dict):
        return
    changes = {**overrides.get("multiagent", {}), **overrides}
    if not changes.keys() & _DECIDE_SAMPLING:
        return
    evaluation = copy.copy(config)
    vars(evaluation).update(changes)
    # A policy that only evaluation has gets the model that was asked for all.
    for_all = next((x for x in models.values() if x.target.request.module_id is None), None)
    found = {
        key: models.get(key) if key in config.policies else for_all for key in evaluation.policies
    }
    served = {key: model for key, model in found.items() if model}
    config.evaluation_config = overrides | _sampling_settings(evaluation, served)


def _spec_for_all(config: AlgorithmConfig, models: Models) -> RLModuleSpec | MultiRLModuleSpec:
    """Return one RLModuleSpec if it can serve every policy, and so any that is added later."""
    specs = {key: _module_spec(config, key, model) for key, model in models.items()}
    is_multi = isinstance(private.rl_module_spec.of(config), MultiRLModuleSpec)
    if not is_multi and len(models) == len(config.policies):
        first = min(models)
        if all(model.is_like(models[first]) for model in models.values()):
            return specs[first]
    return _multi_module_spec(config, specs)


def _multi_module_spec(
    config: AlgorithmConfig, specs: dict[str, RLModuleSpec]
) -> MultiRLModuleSpec:
    """Return the config's spec for all modules, with these in place of their own."""
    multi = copy.deepcopy(private.rl_module_spec.of(config)) or RLModuleSpec()
    if not isinstance(multi, MultiRLModuleSpec):
        multi = MultiRLModuleSpec(rl_module_specs={key: replace(multi) for key in config.policies})
    multi.rl_module_specs.update(specs)
    return multi


def _module_spec(config: AlgorithmConfig, policy_id: str, model: ResolvedModel) -> RLModuleSpec:
    """Return the user's spec, with its spaces, and with this model in it."""
    spec = given.spec_of(config, policy_id)
    if model.target.model.is_own_module:
        settings = model.kept | {key: x for key, x in model.keywords.items() if key != "freeze"}
        return replace(spec, module_class=model.module_class, model_config=settings)
    settings = model.kept | {
        KEYWORDS: model.keywords | model.implied,
        ASKS_FOR_SHARING: model.asks_for_sharing,
    }
    if model.target.model.is_modelv2:
        settings[ALGORITHM] = algorithm_of(config)
    else:
        settings |= stored_spec(model.target.model.cls, algorithm_of(config))
    if model.sequence_length:
        settings[SEQUENCES] = True
    return replace(spec, module_class=model.module_class, model_config=settings)


def _clear_model(config: AlgorithmConfig, models: Models) -> None:
    """Reset the keys of `model` that the modules have taken. RLlib refuses a `custom_model`."""
    keys = ["custom_model", ZOO_OPTIONS]
    if any(model.target.model.is_modelv2 for model in models.values()):
        keys = [key for key in MODELV2_DEFAULTS if not key.startswith("_")]
    config.model = config.model | {key: copy.deepcopy(MODELV2_DEFAULTS[key]) for key in keys}


def _buffer_name(kind: Any) -> str:
    return str(getattr(kind, "__name__", kind)).rpartition(".")[2]


def _fit_replay_buffer(config: AlgorithmConfig) -> None:
    """Choose the multi-agent form of RLlib's buffer, since the plain one fails on a game."""
    settings = getattr(config, "replay_buffer_config", None) or {}
    name = _buffer_name(settings.get("type"))
    is_rllibs = getattr(settings.get("type"), "__module__", "ray.").startswith("ray.")
    if config.is_multi_agent and is_rllibs and name in _SINGLE_AGENT_BUFFERS:
        config.replay_buffer_config = settings | {"type": f"MultiAgent{name}"}


def _draw_sequences(config: AlgorithmConfig, algorithm: str, length: int) -> None:
    """Set DQN, BC or MARWIL up to train a model with memory. By default they draw single steps."""
    if algorithm == "DQN":
        _replay_sequences(config, length)
    elif config.input_read_episodes:
        require_offline_sequences(config)
    else:
        raise ValueError(
            f"RLlib gives {algorithm} each row of a table as an episode of one step, from which a "
            "model with memory cannot learn. Record whole episodes, and set "
            f"config.offline_data(input_read_episodes=True). {WITHOUT_MEMORY}"
        )
    # These algorithms read the length from RLlib's place, and never ask the module.
    settings: Any = private.model_config.of(config)
    if is_dataclass(settings):
        if isinstance(vars(settings)["max_seq_len"], int):
            private.model_config.set(config, replace(settings, max_seq_len=length))  # type: ignore[type-var]
    elif isinstance(settings.get("max_seq_len", length), int):  # Not a search space.
        private.model_config.set(config, settings | {"max_seq_len": length})


def _replay_sequences(config: AlgorithmConfig, length: int) -> None:
    if config.n_step != 1 or length < 2:
        raise ValueError(
            f"DQN trains a model with memory only with n_step=1 and a max_seq_len of 2 or more, "
            f"not {config.n_step} and {length}. {WITHOUT_MEMORY}"
        )
    settings = config.replay_buffer_config
    kind = settings["type"]
    kind = locate(kind) if isinstance(kind, str) else kind  # A user's class is given by its path.
    if isinstance(kind, type) and PrioritizedEpisodeReplayBuffer in kind.__mro__[1:]:
        raise ValueError(
            f"{kind.__name__} is a prioritized buffer, and so gives only single steps. For a model "
            "with memory, extend EpisodeReplayBuffer instead."
        )
    require_replayed_sequences()
    if _buffer_name(settings["type"]) == PrioritizedEpisodeReplayBuffer.__name__:
        config.replay_buffer_config = settings | {"type": "EpisodeReplayBuffer"}
