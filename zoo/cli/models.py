"""Finds the model that a command line names."""

import inspect
from typing import Any

from ray.rllib.core.rl_module import RLModule

from ..api.register import list_models, register
from ..core.network import Network
from ..core.options import fits
from ..registry import lookup, networks
from ..rllib.common.kinds import is_modelv2_class
from ..suggestions import suggest
from ..training.importing import import_location
from .arguments import plain, require_unambiguous
from .errors import UsageError


def find_model(text: str) -> Any:
    """Return the class that a file or a module defines, or else the text, as a model's name."""
    location, colon, name = text.rpartition(":")
    if text.endswith(".py"):
        location, name = text, ""
    elif not colon:
        return text
    module = import_location(location)
    if hasattr(module, name):
        return getattr(module, name)
    if name in list_models():
        return name
    classes = [cls for _, cls in inspect.getmembers(module, inspect.isclass)]
    defined_here = [cls for cls in classes if cls.__module__ == module.__name__]
    models = [
        cls for cls in defined_here if issubclass(cls, Network | RLModule) or is_modelv2_class(cls)
    ]
    if not models:
        raise UsageError(f"{location} defines no RLModule, ModelV2 or zoo.Network.")
    if name:
        raise UsageError(
            f"{location} has no {name!r}. {suggest(name, [c.__name__ for c in models])}"
        )
    final = [
        cls
        for cls in models
        if not any(other is not cls and issubclass(other, cls) for other in models)
    ]
    if len(final) > 1:
        names = ", ".join(cls.__name__ for cls in final)
        raise UsageError(f"{location} defines {names}. Choose one, as {location}:CLASS.")
    return final[0]


def find_name(text: str) -> str:
    """Return the registered name of a zoo model, which may be in a file."""
    found = find_model(text)
    if isinstance(found, str):
        return found
    if not (isinstance(found, type) and issubclass(found, Network)):
        raise UsageError(f"This command takes a zoo.Network, and {text} is not one.")
    names = [name for name in list_models() if lookup(name) is found]
    if not names:
        register(found.__name__, found, replace=True)
    return names[0] if names else found.__name__


def network_of(model: Any) -> type[Network] | None:
    """Return the zoo network that a name or a class stands for, if it stands for one."""
    found = networks.get(model) if isinstance(model, str) else model
    return found if isinstance(found, type) and issubclass(found, Network) else None


def options_for(name: Any, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return the `-o` pairs as options. For a list, 64 stands for [64], and a,b for ["a", "b"]."""
    network = network_of(name)
    hints = network.Options.types() if network else {}
    options = {}
    for key, value in pairs:
        if not network:  # A zoo model checks its options by their types.
            require_unambiguous(key, value)
        options[key] = _as_list(plain(value), hints[key]) if key in hints else plain(value)
    return options


def _as_list(value: Any, hint: Any) -> Any:
    has_commas = isinstance(value, str) and "," in value
    items = [item.strip() for item in value.split(",")] if has_commas else [value]
    return items if fits(items, hint) and (has_commas or not fits(value, hint)) else value
