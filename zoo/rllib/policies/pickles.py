"""Opens a checkpoint's files on a machine that lacks its GPU, environment or callbacks."""

import importlib
import io
import pickle
from pathlib import Path
from typing import Any, ClassVar

import torch

# An eager policy stores its optimizer's variables. Loading one could fix TensorFlow's mode.
_NOT_LOADED = {"tensorflow", "keras", "tf_keras"}


class Missing:
    """Stands in for what cannot be imported. Only whoever needs it raises an error."""

    path: ClassVar[str]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    # The other ways in which pickle fills an object.
    __setstate__ = __setitem__ = append = extend = __init__


def require_imported(model_class: Any) -> None:
    """Raise if the class, or the network that it serves, is a stand-in."""
    for needed in (model_class, getattr(model_class, "network_class", None)):
        if isinstance(needed, type) and issubclass(needed, Missing):
            raise ImportError(
                f"The checkpoint's model needs {needed.path}, which cannot be imported. Install "
                "its package, or put its folder on PYTHONPATH."
            )


def incomplete(missing: Path) -> FileNotFoundError:
    return FileNotFoundError(f"The checkpoint is incomplete: {missing} is missing.")


def unpickle(file: Path, *keys: str) -> dict[str, Any]:
    """The dict in the file, which has to have these keys."""
    if not file.is_file():
        if file.with_suffix(".msgpack").exists() or file.with_suffix(".msgpck").exists():
            raise ValueError(
                f"The checkpoint at {file.parent} is in msgpack format. Restore it into an "
                "Algorithm, and pass that."
            )
        raise incomplete(file)
    try:
        with file.open("rb") as stream:
            content = _Unpickler(stream).load()
    except Exception as error:  # Damaged bytes can raise anything.
        raise ValueError(
            f"The checkpoint file {file} is damaged or truncated ({error!r}). Copy the "
            "checkpoint again, or use an earlier one."
        ) from error
    if not isinstance(content, dict) or not content.keys() >= set(keys):
        raise ValueError(f"{file} is not what RLlib writes into a checkpoint under that name.")
    return content


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("torch.storage", "_load_from_bytes"):
            return lambda data: torch.load(io.BytesIO(data), "cpu", weights_only=False)
        if module.partition(".")[0] in _NOT_LOADED:
            return _missing(f"{module}.{name}")
        if name == "subimport" and "cloudpickle" in module:
            return _import_module
        try:
            return super().find_class(module, name)
        except (ImportError, AttributeError):
            return _missing(f"{module}.{name}")


def _import_module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        return _missing(name)


def _missing(path: str) -> type[Missing]:
    return type(path.rpartition(".")[2], (Missing,), {"path": path})
