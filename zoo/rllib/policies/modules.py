"""Describes an RLModule, from a checkpoint or from this process, as a `Saved`."""

from typing import Any

from ...weights.snapshot import Preprocessing
from ..common.model_config import algorithm_in, as_dict
from ..default_stack.base import holds_modelv2
from .saved import Saved, copy_weights


def saved_module(module_class: Any, arguments: dict[str, Any], state: Any) -> Saved:
    """Describe an RLModule on its own, from its constructor's arguments and its weights."""
    others = dict(arguments)
    config, space, actions = map(others.pop, ("model_config", "observation_space", "action_space"))
    settings = as_dict(config)
    has_no_values = algorithm_in(settings) == "BC" or settings.get("dueling") is False
    preprocessing = Preprocessing(space, is_known=False, trains_critic=not has_no_values)
    fields = module_class, config, space, actions, copy_weights(state), preprocessing, others
    if holds_modelv2(module_class):
        from .old_stack.saved import SavedBridge

        return SavedBridge(*fields)
    return Saved(*fields)
