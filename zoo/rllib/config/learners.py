"""Chooses the learner class that a config's zoo models need on the default stack."""

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from ..common.made_classes import with_mixin
from ..default_stack.learner import RunsModulesInOrder
from ..default_stack.quick_learner import ppo_learner_for
from .record import Record


def install_learner(config: AlgorithmConfig, record: Record, algorithm: str) -> None:
    learner_class = ppo_learner_for(config.learner_class) if algorithm == "PPO" else None
    for choice in record.choices.values():
        if choice.learner_mixin:
            learner_class = with_mixin(learner_class or config.learner_class, choice.learner_mixin)
        if choice.normalizes and config.is_multi_agent:
            learner_class = with_mixin(learner_class or config.learner_class, RunsModulesInOrder)
    if learner_class:
        record.set(config, "_learner_class", learner_class)
