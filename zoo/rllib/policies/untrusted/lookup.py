"""Finds the class or the function that a checkpoint names, among those that this process has.

What is found may later be called with arguments of the checkpoint's choosing. So only the parts
of a model count, and the user's own code. Nothing is imported but the zoo and RLlib's core.
"""

import re
import sys
import sysconfig
from functools import partial
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from ray.cloudpickle import cloudpickle
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from .... import registry
from ...common.versions import installed_name
from ..older_ray import current_name
from ..stand_ins import Untrusted, stand_in

# Not RLlib's examples: some of them unpickle the path that their settings name.
_IMPORTABLE = re.compile(
    r"(zoo|ray\.rllib\.(algorithms|connectors|core|models))(\.(?!test|__)\w+)*"
)
# RLlib's base classes for the parts of a model. By name, so that the old stack stays unimported.
_RLLIB_BASES = {
    "ActionDistribution",
    "Catalog",
    "ConnectorV2",
    "Distribution",
    "ModelV2",
    "QNetAPI",
    "RLModule",
}
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()


def find_name(module: str, name: str) -> Any:
    """Return what the name stands for, or a stand-in if a checkpoint may not use that."""
    path = f"{module}.{name}"
    try:
        found = find_unchecked(module, name)
    except (ImportError, AttributeError):
        return stand_in(path)
    return found if _is_allowed(found) else stand_in(path, Untrusted)


def find_unchecked(module: str, name: str) -> Any:
    """Return what the name stands for, or None. The caller has to check what it is."""
    if not _IMPORTABLE.fullmatch(module):
        return _already_imported(module, name)
    module, name = installed_name(*current_name(module, name))
    first, *rest = name.split(".")
    found = getattr(import_module(module), first)
    for part in rest:
        found = getattr(found, part) if isinstance(found, type) else None
    # RLlib has left a partial at the old path of a class that it moved.
    return found.func if isinstance(found, partial) else found


def find_script_class(module: str, name: str, tracker_id: Any) -> type | None:
    """Return this process's version of a class that cloudpickle stored with its code."""
    if tracked := cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID.get(tracker_id):
        return tracked
    found = _already_imported(module, name)
    if isinstance(found, type) and is_users_own(found):
        return found
    registered = {cls for cls in registry.networks.values() if cls.__name__ == name}
    registered -= {*registry.OWN.values()}
    return registered.pop() if len(registered) == 1 else None


def is_users_own(definition: type | FunctionType) -> bool:
    """Return whether the script or a file of the user's defines it, and not a library."""
    name = str(definition.__module__)
    if not (file := getattr(sys.modules.get(name), "__file__", None)):
        return name == "__main__"
    path = Path(file).resolve()
    is_installed = path.is_relative_to(_STANDARD_LIBRARY) or bool(
        {"site-packages", "dist-packages"} & {*path.parts}
    )
    return not is_installed and name.partition(".")[0] not in ("zoo", "ray", "torch")


def _already_imported(module: str, name: str) -> Any:
    # By `vars`, since a lazy module would import whatever `getattr` asks for.
    first, *rest = name.split(".")
    found = vars(sys.modules[module]).get(first) if sys.modules.get(module) else None
    for part in rest:
        found = vars(found).get(part) if isinstance(found, type) else None
    return found.__func__ if isinstance(found, staticmethod) else found


def _is_allowed(found: Any) -> bool:
    if isinstance(found, FunctionType):
        return found is AlgorithmConfig.DEFAULT_POLICY_MAPPING_FN or is_users_own(found)
    if isinstance(found, type):
        return _is_part_of_a_model(found) or is_users_own(found)
    return isinstance(found, torch.dtype)


def _is_part_of_a_model(cls: type) -> bool:
    if any(x.__name__ in _RLLIB_BASES and x.__module__.startswith("ray.") for x in cls.__mro__):
        return True
    if cls.__module__.startswith("torch."):  # Elsewhere torch has layers that compile or connect.
        return cls.__module__.startswith("torch.nn.modules.") and issubclass(cls, torch.nn.Module)
    is_zoos = cls.__module__.startswith(("zoo.core.", "zoo.layers.", "zoo.networks."))
    return is_zoos or issubclass(cls, torch.nn.Module | spaces.Space | np.number | np.bool_)
