"""Chooses the learner class that a config's zoo models need on the default stack."""

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.offline.offline_prelearner import OfflinePreLearner

from ..common.algorithms import IMITATING
from ..common.made_classes import with_mixin
from ..default_stack.demonstrations import PreparesDemonstrations
from ..workers import learner_class
from .record import Record


def install_learner(config: AlgorithmConfig, record: Record, algorithm: str) -> None:
    mixins = [choice.learner_mixin for choice in record.choices.values() if choice.learner_mixin]
    record.set(config, "_learner_class", learner_class(config, algorithm, mixins))
    if algorithm in IMITATING:
        _install_prelearner(config, record)


def _install_prelearner(config: AlgorithmConfig, record: Record) -> None:
    users = config.prelearner_class
    prelearner_class = with_mixin(users or OfflinePreLearner, PreparesDemonstrations)
    record.set(config, "prelearner_class", prelearner_class)
    # RLlib's importance sampling reads the data with its own class, but only if none is set.
    if users is None and "offline_evaluation_type" in vars(config):
        record.keep(config, "offline_evaluation_type")
        if config.offline_evaluation_type in ("is", "pdis"):
            overrides = {"prelearner_class": None, **(config.evaluation_config or {})}
            record.set(config, "evaluation_config", overrides)
