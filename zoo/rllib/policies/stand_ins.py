"""Stand-ins for the classes and functions in a checkpoint that cannot, or may not, run here."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import is_dataclass
from functools import partial
from typing import Any, ClassVar

from gymnasium import spaces

_is_unpickling = ContextVar("is_unpickling", default=False)


class Missing:
    """Stands in for what cannot be imported. Only whoever needs it raises an error."""

    path: ClassVar[str]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # A function's stand-in is a class too, and its caller would take this for an answer.
        if not _is_unpickling.get():
            raise type(self).error("The checkpoint")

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


class Untrusted(Missing):
    """Stands in for code that only the checkpoint has, or that it may not choose by name."""

    @classmethod
    def error(cls, subject: str) -> ImportError:
        return ImportError(
            f"{subject} needs {cls.path:.200}. Reading a checkpoint neither runs its code nor "
            "imports what it names. If that is a class or a function of yours, define or import it "
            "first. Or else, if you trust the checkpoint, give trust=True, or --trust to a command."
        )


def stand_in(path: str, kind: type[Missing] = Missing) -> type[Missing]:
    """Return a class that has the name of what it stands for, and raises when it is called."""
    return type(path.rpartition(".")[2], (kind,), {"path": path})


def is_stand_in(x: Any, kind: type[Missing] = Missing) -> bool:
    """Return whether it is a stand-in, or an object whose class is one."""
    return issubclass(x if isinstance(x, type) else type(x), kind)


@contextmanager
def unpickling() -> Iterator[None]:
    """Let stand-ins be called without an error, as pickle calls a class to make its object."""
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


def require_trusted(needed: Any, subject: str = "The checkpoint's model") -> None:
    """Raise if a value has untrusted code anywhere in its containers, spaces or dataclasses."""
    pending, seen = [needed], set()
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if is_stand_in(value, Untrusted):
            kind: Any = value if isinstance(value, type) else type(value)
            raise kind.error(subject)
        if isinstance(value, Mapping):
            pending += [*value.keys(), *value.values()]
        elif isinstance(value, list | tuple | set | frozenset | spaces.Tuple):
            pending += value
        elif isinstance(value, partial):
            pending.append(value.func)
        elif is_dataclass(value) and not isinstance(value, type):
            pending += vars(value).values()


def drop_lost_initializers(settings: dict[Any, Any]) -> None:
    """Unset each initializer that is a stand-in. The stored weights replace what it would give."""
    for key, value in settings.items():
        if str(key).endswith("_initializer") and is_stand_in(value):
            settings[key] = None
        elif isinstance(value, dict):
            drop_lost_initializers(value)
