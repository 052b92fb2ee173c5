"""Finds the model that a command line names."""

import importlib
import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from ray.rllib.core.rl_module import RLModule

from ..api.register import list_models, register
from ..core.network import Network
from ..registry import lookup
from ..rllib.common.kinds import is_modelv2_class
from ..suggestions import suggest
from .errors import UsageError


def find_model(text: str) -> Any:
    """A class if the text names a file or a module, and otherwise the text, as a name."""
    location, colon, name = text.rpartition(":")
    if text.endswith(".py"):
        location, name = text, ""
    elif not colon:
        return text
    module = _import(location)
    if hasattr(module, name):
        return getattr(module, name)
    if name in list_models():
        return name
    classes = [cls for _, cls in inspect.getmembers(module, inspect.isclass)]
    own = [cls for cls in classes if cls.__module__ == module.__name__]
    models = [cls for cls in own if issubclass(cls, Network | RLModule) or is_modelv2_class(cls)]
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
    """The registered name of a zoo model, which may be in a file."""
    found = find_model(text)
    if isinstance(found, str):
        return found
    if not (isinstance(found, type) and issubclass(found, Network)):
        raise UsageError(f"This command takes a zoo.Network, and {text} is not one.")
    names = [name for name in list_models() if lookup(name) is found]
    if not names:
        register(found.__name__, found, replace=True)
    return names[0] if names else found.__name__


def _import(location: str) -> ModuleType:
    name, file = location, Path(location).resolve()
    if location.endswith(".py"):
        if not file.is_file():
            raise UsageError(f"There is no file {location}.")
        # By name, so that a checkpoint or a worker can import it again.
        sys.path.insert(0, str(file.parent))
        name = file.stem
    try:
        module = importlib.import_module(name)
    except Exception as error:  # Anything can happen in a user's file.
        raise UsageError(f"Cannot import {location}: {type(error).__name__}: {error}") from error
    if location.endswith(".py") and Path(module.__file__ or "").resolve() != file:
        raise UsageError(f"Another module is called {name!r} already. Rename {location}.")
    return module
