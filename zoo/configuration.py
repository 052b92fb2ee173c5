"""Puts a model into an RLlib config."""

from typing import Any, TypeVar

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from .registry import lookup
from .rllib.install import Choice, install

Config = TypeVar("Config", bound=AlgorithmConfig)


def configure(config: Config, name: str, *, module_id: str | None = None, **options: Any) -> Config:
    """Make the config use the model `name`, on whichever stack it is set to. Call this last.

    The config changes in place, and is returned. It keeps its callbacks and connectors. In a
    multi-agent config the model serves every policy, or only `module_id`. A second call for
    the same policies replaces the first.
    """
    entry = lookup(name)
    install(config, Choice(entry.module_class, entry.model_class, options), module_id)
    return config
