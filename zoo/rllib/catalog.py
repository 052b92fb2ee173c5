"""The old stack's `custom_model` strings."""

import re
from collections.abc import Mapping
from typing import Any

from ray.rllib.models import ModelCatalog
from ray.tune.registry import RLLIB_MODEL, _global_registry

TF_SUFFIX = "_tf"

# RLlib forgets its own table at ray.shutdown().
_ours: dict[str, type] = {}


def register_model(name: str, model_class: type) -> None:
    _ours[name] = model_class
    ModelCatalog.register_custom_model(name, model_class)


def model_class_of(model_config: Mapping[str, Any]) -> Any:
    """The class behind `custom_model`. A name that nobody registered stays a name."""
    chosen = model_config.get("custom_model")
    if chosen not in _ours and _global_registry.contains(RLLIB_MODEL, str(chosen)):
        return _global_registry.get(RLLIB_MODEL, chosen)
    return _ours.get(str(chosen), chosen)


def twin_advice(model_class: type) -> str:
    """The start of a sentence: the other framework's string for this model, if there is one."""
    name = next((name for name, cls in _ours.items() if cls is model_class), "")
    twin = name.removesuffix(TF_SUFFIX) if name.endswith(TF_SUFFIX) else name + TF_SUFFIX
    return f"Use its twin {twin!r}, or" if twin in _ours else "Use"


def is_users(cls: type) -> bool:
    """Whether a class is neither ours nor a library's. RLlib's examples are as a user's."""
    return not re.match(r"(zoo|torch|ray(?!\.rllib\.examples))\.", cls.__module__)
