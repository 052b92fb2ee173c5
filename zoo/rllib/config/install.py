"""Puts a chosen model into a config."""

from dataclasses import replace
from functools import cache, partial
from types import ModuleType
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.utils import force_list

from ...core.options import Options
from ...core.policy import Policy
from ...weights.snapshot import Found
from ..common.algorithms import ON_POLICY, algorithm_of, require_off_policy_fit
from ..common.model_config import MEMORY_WRAPPERS, SHARE_LAYERS, ZOO_OPTIONS, refuse_memory_wrappers
from ..common.tf_runtime import refuse_torch_options
from ..policies.live import read_live
from . import default_stack
from .choice import Choice, asked_options, with_given_options
from .given import own_model_settings
from .guard import record_of
from .implied import with_implied_options
from .inheriting import action_scaling, install_filter
from .learners import install_learner
from .record import Record, as_the_user_left
from .sequences import draw_sequences, has_memory, require_source_of_sequences
from .spaces import spaces_of
from .start_weights import PENDING, LoadWeights, Pending
from .trial import trial_models


def install(config: AlgorithmConfig, choice: Choice, module_id: str | None) -> None:
    """Set up the choice for one module, or for all."""
    for settings in (config.model, config.model_config, choice.options):
        refuse_memory_wrappers(settings)
    before, policy_ids = as_the_user_left(config), [module_id] if module_id else [*config.policies]
    fetched = choice.network_class.with_fetched(choice.options)
    fetches = fetched is not choice.options
    choice = replace(choice, algorithm=algorithm_of(config), options=fetched, fetches=fetches)
    find_spaces = cache(lambda: spaces_of(before))
    choices = {
        key: with_implied_options(before, choice, key, _asked(config, choice, key), find_spaces)
        for key in policy_ids
    }
    by_id: dict[Any, Choice] = choices
    # As text, since an option may hold an array.
    if len({repr((own.options, own.takes_filter)) for own in choices.values()}) == 1:
        by_id = {module_id: choices[policy_ids[0]]}
    elif module_id is None:
        record_of(config).choices.clear()
    for key, own in by_id.items():
        try:
            _install_one(config, own, key)
        except ValueError as error:
            if not (own.sources and (taken := own.options.keys() - choice.options.keys())):
                raise
            raise ValueError(
                f"{error} These options came with the weights: {', '.join(sorted(taken))}. Give "
                "one yourself to change it."
            ) from error


def _asked(config: AlgorithmConfig, choice: Choice, policy_id: str) -> dict[str, Any]:
    before = as_the_user_left(config)
    asked = asked_options(
        config, choice, _stack_of(config).kept_settings(before, choice, policy_id)
    )
    if config.enable_rl_module_and_learner:
        return asked
    model, names = own_model_settings(before, policy_id), choice.network_class.Options.types()
    own = model | (model.get(ZOO_OPTIONS) or {})
    return asked | {name: own[name] for name in own.keys() & names} | choice.options


def _install_one(config: AlgorithmConfig, choice: Choice, module_id: str | None) -> None:
    algorithm = choice.algorithm
    kept = _stack_of(config).kept_settings(as_the_user_left(config), choice, module_id)
    choice, parsed = with_given_options(config, choice, module_id, kept)
    if config.framework_str != "torch":
        refuse_torch_options(parsed)
    if algorithm not in ON_POLICY:
        require_off_policy_fit(algorithm, parsed, vars(config))
        find_spaces = partial(spaces_of, as_the_user_left(config))
        if has_memory(choice.network_class, parsed, module_id, find_spaces):
            require_source_of_sequences(config, algorithm, parsed.max_seq_len)
            choice = replace(choice, draws_sequences=True)
    if algorithm == "SAC" and choice.all_options.get(SHARE_LAYERS):
        raise ValueError("SAC trains its actor and critics apart: remove vf_share_layers=True.")
    if parsed.names_entries():
        trial = config.copy(copy_frozen=False)
        apply(trial, choice, module_id, parsed)
        trial_models(trial, Policy.__init__)
    apply(config, choice, module_id, parsed)


def apply(config: AlgorithmConfig, choice: Choice, module_id: str | None, parsed: Options) -> None:
    algorithm, is_default_stack = choice.algorithm, config.enable_rl_module_and_learner

    record = record_of(config)
    record.undo(config)
    if module_id is None:
        record.choices.clear()
    record.choices[module_id] = choice
    record.keep(config, "enable_rl_module_and_learner")
    record.keep(config, "framework_str")
    record.keep(config, "action_mask_key")
    for setting, value in action_scaling(config, _sources_in(config, record)).items():
        record.set(config, setting, value)
    # These have been read by now, and the model will not look at them.
    read = (
        [*parsed.types(), *MEMORY_WRAPPERS]
        if config.enable_rl_module_and_learner
        else [SHARE_LAYERS]
    )
    for key in config.model.keys() & read:
        record.keep(config, f"model.{key}")
    if parsed.gate is not None or parsed.action_settings()["distribution"]:
        record.keep(config, "normalize_actions")
    if algorithm == "DQN":
        record.keep(config, "noisy")  # RLlib never tells a module of it.
    if is_default_stack:
        install_learner(config, record, algorithm)
    if choice.draws_sequences:
        draw_sequences(config, record, algorithm, parsed.max_seq_len)
    _install_sources(config, record)
    choices, sources = record.by_policy(config), _sources_in(config, record)
    with_filter = [source for key, source in sources.items() if choices[key].takes_filter]
    if is_default_stack:
        default_stack.install(config, record)
        install_filter(config, record, with_filter)
    else:
        install_filter(config, record, with_filter)
        _stack_of(config).install(config, record)


def record_freeze(algorithm: Algorithm, policy_id: str) -> None:
    """Write a model's present options into its algorithm's config, for the next checkpoint."""
    config = algorithm.config
    _stack_of(config).record_options(config, policy_id, read_live(algorithm)[policy_id])


def _stack_of(config: AlgorithmConfig) -> ModuleType:
    if config.enable_rl_module_and_learner:
        return default_stack
    from . import old_stack

    return old_stack


def _sources_in(config: AlgorithmConfig, record: Record) -> dict[str, Found]:
    choices = record.by_policy(config).items()
    return {key: choice.sources[key] for key, choice in choices if key in choice.sources}


def _install_sources(config: AlgorithmConfig, record: Record) -> None:
    sources = _sources_in(config, record)
    fetching = [key for key, choice in record.by_policy(config).items() if choice.fetches]
    if not (sources or fetching):
        return
    record.keep(config, "policies")
    vars(config).setdefault(PENDING, None)
    record.set(config, PENDING, Pending(sources, fetching))
    if config.enable_rl_module_and_learner:
        # First, so that the user's callbacks find the weights in place.
        record.set(config, "callbacks_class", [LoadWeights, *force_list(config.callbacks_class)])
