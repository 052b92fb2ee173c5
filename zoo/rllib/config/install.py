"""Puts a chosen model into a config."""

from dataclasses import replace
from types import ModuleType

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.utils import force_list

from ..common.algorithms import ON_POLICY, algorithm_of, require_off_policy_fit
from ..common.model_config import MEMORY_WRAPPERS, SHARE_LAYERS, refuse_memory_wrappers
from ..default_stack.learner import extended
from ..policies.live import read_live
from . import default_stack
from .choice import Choice, with_given_options
from .guard import record_of
from .record import Record, as_the_user_left
from .start_weights import PENDING, LoadWeights, Pending


def install(config: AlgorithmConfig, choice: Choice, module_id: str | None) -> None:
    """Set up the choice for one module, or for all. An error leaves the config as it was."""
    for settings in (config.model, config.model_config, choice.options):
        refuse_memory_wrappers(settings)
    algorithm, stack = algorithm_of(config), _stack_of(config)
    choice = replace(choice, algorithm=algorithm)
    kept = stack.kept_settings(as_the_user_left(config), choice, module_id)
    choice, parsed = with_given_options(config, choice, module_id, kept)
    if algorithm not in ON_POLICY:
        remembers = choice.network_class.will_be_recurrent(parsed)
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
    stack.install(config, record)


def record_freeze(algorithm: Algorithm, policy_id: str) -> None:
    """Write a model's present options into its algorithm's config, for the next checkpoint."""
    config = algorithm.config
    _stack_of(config).record_options(config, policy_id, read_live(algorithm)[policy_id])


def _stack_of(config: AlgorithmConfig) -> ModuleType:
    if config.enable_rl_module_and_learner:
        return default_stack
    from . import old_stack

    return old_stack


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
