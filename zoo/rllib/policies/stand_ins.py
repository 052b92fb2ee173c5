"""What takes the place of the parts of a checkpoint that cannot be had here."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar

_is_unpickling = ContextVar("is_unpickling", default=False)


class Missing:
    """Stands in for what cannot be imported. Only whoever needs it raises an error."""

    path: ClassVar[str]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # A function's stand-in is a class too, and its caller would take this for an answer.
        if not _is_unpickling.get():
            raise self.error("The checkpoint")

    __call__ = __init__

    def _ignore(self, *args: Any) -> None:
        pass

    # The other ways in which pickle fills an object.
    __setstate__ = __setitem__ = append = extend = _ignore

    @classmethod
    def error(cls, subject: str) -> ImportError:
        if cls.path.startswith("ray."):
            return ImportError(
                f"{subject} needs {cls.path}, which cannot be imported from this version of Ray. "
                "Use the Ray that wrote it."
            )
        return ImportError(
            f"{subject} needs {cls.path}, which cannot be imported. Install its package, or put "
            "its folder on PYTHONPATH."
        )


class OtherPython(Missing):
    """Stands in for a function that was stored as another Python's bytecode."""

    @classmethod
    def error(cls, subject: str) -> ImportError:
        return ImportError(
            f"{subject} needs {cls.path}, which was stored as the bytecode of another Python than "
            f"this {sys.version_info.major}.{sys.version_info.minor}. Use the Python that wrote "
            "it. A class or a function opens under any Python if it was saved from an importable "
            "module, and not from the script itself."
        )


def stand_in(path: str, kind: type[Missing] = Missing) -> type[Missing]:
    return type(path.rpartition(".")[2], (kind,), {"path": path})


def is_stand_in(x: Any, kind: type[Missing] = Missing) -> bool:
    return issubclass(x if isinstance(x, type) else type(x), kind)


@contextmanager
def unpickling() -> Iterator[None]:
    """Meanwhile, a stand-in lets itself be called."""
    token = _is_unpickling.set(True)
    try:
        yield
    finally:
        _is_unpickling.reset(token)


def require_imported(model_class: Any) -> None:
    """Raise if the class, the network that it serves, or a method of either is a stand-in."""
    network_class: Any = getattr(model_class, "network_class", None)
    for needed in (model_class, network_class):
        if is_stand_in(needed):
            raise needed.error("The checkpoint's model")
        for cls in getattr(needed, "__mro__", ()):
            for member in vars(cls).values():
                if is_stand_in(member, OtherPython):
                    raise member.error("The checkpoint's model")
