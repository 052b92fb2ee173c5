"""The old stack's `model` dict as a module's options: the model's own, and these three keys."""

from collections.abc import Mapping
from typing import Any

from ray.tune.registry import RLLIB_ACTION_DIST, _global_registry

from ..common.model_config import MODELV2_DEFAULTS, ZOO_OPTIONS, changed

# Checkpoints store these keys.
SETTINGS = "_zoo_model"
"""The rest of the dict, where it differs from RLlib's defaults."""
FREEZE = "_zoo_freeze"
IS_ONE_OF_SEVERAL = "_zoo_is_one_of_several"
"""Whether the config has other policies, with which the old stack may have shared a layer."""


def options_from(settings: Mapping[str, Any]) -> dict[str, Any]:
    # A checkpoint may hold keys that RLlib has since dropped.
    known = {key: settings[key] for key in MODELV2_DEFAULTS.keys() & settings.keys()}
    custom = known.pop(ZOO_OPTIONS, None) or {}
    if known.get("_time_major"):
        raise ValueError("The default stack has the batch's axis first: remove _time_major.")
    if isinstance(name := known.get("custom_action_dist"), str):
        if not _global_registry.contains(RLLIB_ACTION_DIST, name):
            raise ValueError(
                f"The model's custom_action_dist, {name!r}, is not registered. Register it first, "
                "with ModelCatalog.register_custom_action_dist."
            )
        known["custom_action_dist"] = _global_registry.get(RLLIB_ACTION_DIST, name)
    return {**custom, SETTINGS: changed(known, MODELV2_DEFAULTS)}


def settings_from(options: Mapping[str, Any]) -> dict[str, Any]:
    custom = {
        key: x for key, x in options.items() if key not in (SETTINGS, FREEZE, IS_ONE_OF_SEVERAL)
    }
    return MODELV2_DEFAULTS | options[SETTINGS] | {ZOO_OPTIONS: custom}
