"""Turns a parsed pickle into arrays, tensors, spaces and settings. All else gets a stand-in."""

import io
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import is_dataclass
from enum import Enum
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from gymnasium import spaces
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.utils.filter import MeanStdFilter, RunningStat

from ....core.network import Network
from ..stand_ins import Missing, Untrusted, is_stand_in, stand_in
from .lookup import find_name, find_script_class, find_unchecked, is_users_own
from .parsing import Node

# What Python puts into every class. A class with no more than this has no code of its own.
_BOILERPLATE = {
    "__abstractmethods__",
    "__annotations__",
    "__doc__",
    "__firstlineno__",
    "__module__",
    "__slotnames__",
    "__static_attributes__",
    "_abc_impl",
}


def rebuild(parsed: Any) -> Any:
    """Return the content of a parsed pickle. No function that it names is called."""
    return _Rebuilder().value(parsed)


class _Rebuilder:
    def __init__(self) -> None:
        # By the ID of what was parsed, since a pickle may hold one thing in many places.
        self._done: dict[int, Any] = {}

    def value(self, parsed: Any) -> Any:
        key = id(parsed)
        if key in self._done:
            return self._done[key]
        # A dict or a list is noted while it is still empty, since it may hold itself.
        if isinstance(parsed, dict):
            self._done[key] = {}
            self._fill(self._done[key], parsed.items())
        elif isinstance(parsed, list):
            self._done[key] = []
            self._done[key].extend(map(self.value, parsed))
        elif isinstance(parsed, tuple | set | frozenset):
            self._done[key] = type(parsed)(map(self.value, parsed))
        elif isinstance(parsed, Node):
            self._done[key] = self._node(parsed)
        return self._done.get(key, parsed)

    def _fill(self, mapping: dict[Any, Any], items: Iterable[tuple[Any, Any]]) -> Any:
        for key, value in items:
            mapping[self.value(key)] = _as_setting(self.value(key), self.value(value))
        return mapping

    def _node(self, node: Node) -> Any:
        if node.callee is None:
            return find_name(node.module, node.name)
        if node.calls_cloudpickle("_make_function"):
            _, attributes = node.state
            return find_name(str(attributes["__module__"]), attributes["__qualname__"])
        if node.calls_cloudpickle("_make_skeleton_class"):
            return self._script_class(node)
        if node.calls_cloudpickle("_make_skeleton_enum"):
            _, _, name, _, module, tracker_id, _ = node.arguments
            found = find_script_class(module, name, tracker_id)
            return found or stand_in(f"{module}.{name}", Untrusted)
        if node.calls_a_name:
            path = node.path.replace("numpy.core.", "numpy._core.")
            if path in _MAPPINGS:
                return self._fill(_MAPPINGS[path](), node.items)
            if path in _CONSTRUCTORS:
                state = [] if node.state is None else [self.value(node.state)]
                return _CONSTRUCTORS[path](*self.value(node.arguments), *state)
            if path == "builtins.getattr":  # How some Pythons store a member of an Enum.
                return self._enum_member(*node.arguments)
        return self._instance(node, node.callee)

    def _script_class(self, node: Node) -> type:
        """Return this process's class of that name, or else a new one if it has no code."""
        _, name, bases, namespace, tracker_id, _ = node.arguments
        members = namespace | node.state[0]
        module = str(members.get("__module__"))
        own_names = members.keys() - _BOILERPLATE
        if own_names != {"network_class"}:
            if found := find_script_class(module, name, tracker_id):
                return found
            if own_names:
                return stand_in(f"{module}.{name}", Untrusted)
        # Such a class joins a network to its adapter, or a module to its algorithm.
        bases, attributes = self.value(bases), {"__module__": module}
        if "network_class" in members:
            attributes["network_class"] = self.value(members["network_class"])
        if lacking := [x for x in (*bases, *attributes.values()) if is_stand_in(x)]:
            return cast(type, lacking[0])
        if not issubclass(attributes.get("network_class", Network), Network):  # type: ignore[arg-type]
            return stand_in(f"{module}.{name}", Untrusted)
        return type(name, bases, attributes)

    def _class(self, node: Any) -> Any:
        """Return the class of an object, which the caller has to check, or None."""
        if not isinstance(node, Node):
            return None
        try:
            found = self.value(node) if node.callee else find_unchecked(node.module, node.name)
        except (ImportError, AttributeError):
            return None
        return found if isinstance(found, type) else None

    def _enum_member(self, holder: Any, name: str) -> Any:
        cls = self._class(holder)
        if cls and issubclass(cls, Enum):
            return cls[name]
        return stand_in(f"{holder.path if isinstance(holder, Node) else '?'}.{name}", Untrusted)

    def _instance(self, node: Node, callee: Node) -> Any:
        """Return an object that is only its attributes. Its constructor does not run."""
        cls = self._class(callee) or Missing
        if issubclass(cls, Enum):
            return cls(self.value(node.arguments[0]))
        if issubclass(cls, tuple) and hasattr(cls, "_fields") and is_users_own(cls):
            return tuple.__new__(cls, self.value(node.arguments))  # type: ignore[type-var]
        state = self.value(node.state) if isinstance(node.state, dict) else {}
        if issubclass(cls, spaces.Space):
            space = object.__new__(cls)
            space.__setstate__(state | {"_np_random": None})  # It fills in what older ones lack.
            return space
        if not (_is_record(cls) and isinstance(node.state, dict | None)):
            found = self.value(callee)
            is_ready = isinstance(found, type) and is_stand_in(found)
            cls = found if is_ready else stand_in(_path_of(found, node), Untrusted)
        record = object.__new__(cls)
        vars(record).update(state)
        return record


def _path_of(found: Any, node: Node) -> str:
    return f"{found.__module__}.{found.__name__}" if isinstance(found, type) else node.path


def _is_record(cls: type) -> bool:
    is_users = is_dataclass(cls) and is_users_own(cls) and not issubclass(cls, torch.nn.Module)
    return is_users or cls in (DefaultModelConfig, MeanStdFilter, RunningStat)


def _as_setting(key: Any, value: Any) -> Any:
    """Disarm the settings through which RLlib or the zoo would run what a string names."""
    if not isinstance(key, str):
        return value
    if key == "custom_model" and isinstance(value, str) and "." in value:  # RLlib would import it.
        module, _, name = value.rpartition(".")
        found = find_name(module, name)
        return found if isinstance(found, type) else stand_in(value, Untrusted)
    # These get an ID as their first argument, which some library's class would take for a file.
    is_called_with_id = key in ("policy_mapping_fn", "policies_to_train")
    if is_called_with_id and isinstance(value, type) and not is_stand_in(value):
        return stand_in(f"{value.__module__}.{value.__name__}", Untrusted)
    return value


def _dtype(code: str, align: bool, copy: bool, state: tuple[Any, ...]) -> Any:
    """Rebuild a dtype, with only the state's byte order: its flags could make pointers."""
    dtype = np.dtype(str(code))
    if dtype.kind not in "biufcSU":
        return stand_in(f"a NumPy array of the type {dtype}", Untrusted)
    return dtype.newbyteorder(state[1])


def _array(data: bytes, dtype: Any, shape: Any, order: Any = "C", axes: Any = None) -> Any:
    if not isinstance(dtype, np.dtype):
        return dtype  # Its stand-in.
    flat = np.frombuffer(data, dtype).copy() if dtype.itemsize else np.zeros(shape, dtype)
    if axes is not None:
        return flat.reshape(shape).transpose(axes)
    return flat.reshape(shape, order=order)


def _array_from_state(cls: Any, empty_shape: Any, code: Any, state: tuple[Any, ...]) -> Any:
    _, shape, dtype, is_fortran, data = state
    return _array(data, dtype, shape, "F" if is_fortran else "C")


def _scalar(dtype: Any, data: bytes) -> Any:
    return _array(data, dtype, ())[()] if isinstance(dtype, np.dtype) else dtype


def _tensor(storage: Any, offset: int, size: Any, stride: Any, *_: Any) -> torch.Tensor:
    return torch.empty(0, dtype=storage.dtype).set_(storage).as_strided(size, stride, offset)


_MAPPINGS: dict[str, type[dict[Any, Any]]] = {
    "collections.OrderedDict": OrderedDict,
    "collections.defaultdict": dict,
    "ray.rllib.env.env_context.EnvContext": dict,
}
# All that a checkpoint can have called. Each gets the call's arguments, and then any state.
_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "builtins.complex": complex,
    "builtins.range": range,
    "builtins.slice": slice,
    "numpy.dtype": _dtype,
    "numpy._core.multiarray._reconstruct": _array_from_state,
    "numpy._core.multiarray.scalar": _scalar,
    "numpy._core.numeric._frombuffer": _array,
    "pathlib.PosixPath": Path,
    "pathlib._local.PosixPath": Path,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch.device": lambda *_: torch.device("cpu"),
    # The bytes are another pickle.
    "torch.storage._load_from_bytes": lambda data: torch.load(
        io.BytesIO(data), "cpu", weights_only=True
    ),
}
