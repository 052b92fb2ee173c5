"""The `custom_model` strings.

This file runs inside the user's `import ray`, wherever that is. So it imports neither Ray nor an
adapter until it has to.
"""

from collections.abc import Mapping
from typing import Any

import wrapt

from ... import registry
from ...core.network import Network
from ...registry import TF_SUFFIX, is_built_in, is_tensorflow, lookup
from ..common.made_classes import Recipe

DISTRIBUTION = "zoo_actions"
"""The `custom_action_dist` string. Checkpoints store it."""


def register_with_ray(names: list[str]) -> None:
    """Register these models and our distribution now, or else as soon as Ray is imported."""
    wrapt.register_post_import_hook(lambda _: _register(names), "ray")


def _register(names: list[str]) -> None:
    from ray.tune.registry import RLLIB_ACTION_DIST, RLLIB_MODEL, _global_registry

    _global_registry.register(RLLIB_ACTION_DIST, DISTRIBUTION, Recipe(distribution_class, ()))
    for name in names:
        if is_built_in(name) and _global_registry.contains(RLLIB_MODEL, name):
            continue  # RLlib has ours already, or else a ModelV2 that the user registered with it.
        recipe = Recipe(model_class_for, (lookup(name), is_tensorflow(name)))
        _global_registry.register(RLLIB_MODEL, name, recipe)


def distribution_class() -> Any:
    """Import the zoo's action distribution for the old stack."""
    from .distribution import Joint

    return Joint


def model_class_for(network_class: type[Network], in_tensorflow: bool) -> Any:
    """Import or make the ModelV2 class that serves this network."""
    if in_tensorflow:
        from .tf import classes as tf_classes

        return getattr(tf_classes, f"{network_class.__name__}Model")
    from . import classes

    return classes.model_class_for(network_class)


def model_class_of(model_config: Mapping[str, Any]) -> Any:
    """Return the class behind `custom_model`. A name that nobody registered stays a name."""
    from ray.tune.registry import RLLIB_MODEL, _global_registry

    chosen: Any = model_config.get("custom_model")
    is_known_to_rllib = _global_registry.contains(RLLIB_MODEL, str(chosen))
    # RLlib forgets its own table at ray.shutdown().
    if chosen in registry.networks and not (is_known_to_rllib and is_built_in(chosen)):
        return model_class_for(lookup(chosen), is_tensorflow(chosen))
    return _global_registry.get(RLLIB_MODEL, chosen) if is_known_to_rllib else chosen


def other_framework_advice(model_class: Any, in_tensorflow: bool) -> str:
    """Start a sentence of advice with this model's name in that framework, if it has one."""
    for name in filter(is_tensorflow, registry.networks):
        if model_class_for(lookup(name), not in_tensorflow) is model_class:
            return f"Use {name if in_tensorflow else name.removesuffix(TF_SUFFIX)!r}, or"
    return "Use"
