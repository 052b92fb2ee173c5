"""Builds a ModelV2 that has all its layers to itself."""

import copy
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from ray.rllib.models import ModelCatalog
from torch import nn

from ...spaces.parts import Space


class _WholeOutputs:
    """Makes `num_outputs` a plain int: RLlib sizes its LSTM by it, and torch refuses NumPy's."""

    def __setattr__(self, name: str, value: Any) -> None:
        is_size = name == "num_outputs" and value is not None
        super().__setattr__(name, int(value) if is_size else value)


def build_model(
    space: Space, actions: Space, outputs: int, settings: Mapping[str, Any], may_part: bool = True
) -> Any:
    """Build a user's ModelV2, with a copy of any layer that is older than the model.

    POPGym's models keep some in their class, and each new model initialises those again. So to
    build one for an env runner or an agent would wreck the one that trains.
    """
    older = {layer: copy.deepcopy(layer.state_dict()) for layer in _existing_layers(settings)}
    settings = dict(settings)
    if "_wrapped_forward" in getattr(settings["custom_model"], "__dict__", ()):
        # A live model's class, with use_lstm's or use_attention's wrapper around it already.
        settings["custom_model"] = settings["custom_model"].__bases__[-1]
    if settings.get("use_lstm") and settings["lstm_use_prev_action"]:
        inner = settings["custom_model"] or ModelCatalog._get_v2_model_class(
            space, settings, "torch"
        )
        settings["custom_model"] = type(inner.__name__, (_WholeOutputs, inner), {})
    try:
        model = ModelCatalog.get_model_v2(space, actions, outputs, settings, "torch")
        shared = {inner for layer in older for inner in layer.modules() if [*inner.parameters()]}
        copies: dict[int, Any] = {}
        for name, layer in list(model.named_modules(remove_duplicate=False)):
            if layer in shared and model.get_submodule(name) is layer:
                if not may_part:
                    raise ValueError(
                        f"The layer {name} is made outside {type(model).__name__}'s constructor, "
                        "so on the old stack your policies shared it, and here they cannot. Map "
                        "the agents to one policy, or make the layer in the constructor."
                    )
                model.set_submodule(name, copy.deepcopy(layer, copies))
        return model
    finally:
        for layer, state in older.items():
            layer.load_state_dict(state)


def _existing_layers(settings: Mapping[str, Any]) -> Iterator[nn.Module]:
    """Yield the layers in the settings, in the model's classes and files, or in a dict there."""
    classes = getattr(settings["custom_model"], "__mro__", ())
    files = [sys.modules[cls.__module__] for cls in classes if cls.__module__ in sys.modules]
    for holder in (settings, *map(vars, (*classes, *files))):
        for value in list(holder.values()):
            inner = value.values() if isinstance(value, dict) else [value]
            yield from (x for x in inner if isinstance(x, nn.Module))
