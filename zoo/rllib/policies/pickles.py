"""Reads a checkpoint's pickles, on a machine that may lack its GPU, its code or its Python."""

import base64
import importlib
import io
import pickle
import pickletools
import zlib
from functools import partial
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np
import torch

from ..common.versions import installed_name
from .bytecode import is_native
from .older_ray import current_name
from .stand_ins import OtherPython, is_stand_in, stand_in, unpickling
from .untrusted.parsing import parse
from .untrusted.rebuilding import rebuild

# An eager policy stores its optimizer's variables. Loading one could fix TensorFlow's mode.
_NOT_LOADED = {"tensorflow", "keras", "tf_keras"}


def incomplete(missing: Path) -> FileNotFoundError:
    """Return the error for a checkpoint that lacks this file or folder."""
    return FileNotFoundError(f"The checkpoint is incomplete: {missing} is missing.")


def decode_array(text: str) -> Any:
    """Return an array that RLlib stored as text. RLlib's own decoder would run a pickle in it."""
    stream = io.BytesIO(zlib.decompress(base64.b64decode(text)))
    return np.lib.format.read_array(stream, allow_pickle=False)


def unpickle(file: Path, *keys: str, trust: bool) -> dict[str, Any]:
    """Return the dict in the file, which has to have these keys.

    Without `trust` it is read as data. With it, the file may import and call anything.
    """
    if not file.is_file():
        if file.with_suffix(".msgpack").exists() or file.with_suffix(".msgpck").exists():
            raise ValueError(
                f"The checkpoint at {file.parent} is in msgpack format. Restore it into an "
                "Algorithm, and pass that."
            )
        raise incomplete(file)
    try:
        with file.open("rb") as stream, unpickling():
            content = _TrustingUnpickler(stream).load() if trust else rebuild(parse(stream))
    except Exception as error:  # Damaged bytes can raise anything.
        if _is_whole(file) and not isinstance(error, pickle.UnpicklingError):
            raise ValueError(
                f"The checkpoint file {file} looks whole, but an object in it cannot be rebuilt "
                f"({error!r}). If its class has changed since, use the version that wrote it."
            ) from error
        raise ValueError(
            f"The checkpoint file {file} is damaged or truncated ({error!r}). Copy the "
            "checkpoint again, or use an earlier one."
        ) from error
    if not isinstance(content, dict) or not content.keys() >= set(keys):
        raise ValueError(f"{file} is not what RLlib writes into a checkpoint under that name.")
    return content


def _is_whole(file: Path) -> bool:
    try:
        return all(pickletools.genops(file.read_bytes()))
    except ValueError:
        return False


class _TrustingUnpickler(pickle.Unpickler):
    """Runs all that it can, and gives a stand-in for what it cannot import or run."""

    _is_from_this_python = True

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("torch.storage", "_load_from_bytes"):
            return lambda data: torch.load(io.BytesIO(data), "cpu", weights_only=False)
        if module.partition(".")[0] in _NOT_LOADED:
            return stand_in(f"{module}.{name}")
        try:
            found = super().find_class(*installed_name(*current_name(module, name)))
        except (ImportError, AttributeError):
            return stand_in(f"{module}.{name}")
        if "cloudpickle" in module:
            return {
                "subimport": _import_module,
                "_builtin_type": lambda kind: self._code if kind == "CodeType" else found(kind),
                "_make_function": partial(_make_function, found),
                "_function_setstate": partial(_fill_function, found),
            }.get(name, found)
        # RLlib has left a partial at the old path of a class that it moved.
        return found.func if isinstance(found, partial) and module.startswith("ray.") else found

    def _code(self, *arguments: Any) -> CodeType | None:
        # Once is enough: a function that looks native may enclose the one that did not.
        self._is_from_this_python &= is_native(next(x for x in arguments if isinstance(x, bytes)))
        return CodeType(*arguments) if self._is_from_this_python else None


def _make_function(make: Any, code: CodeType | None, *arguments: Any) -> Any:
    return make(code, *arguments) if code else stand_in("function", OtherPython)


def _fill_function(fill: Any, function: Any, state: Any) -> None:
    if is_stand_in(function):
        _, attributes = state
        function.path = f"{attributes['__module__']}.{attributes['__qualname__']}"
    else:
        fill(function, state)


def _import_module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        return stand_in(name)
