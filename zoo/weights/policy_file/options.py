"""A model's options as JSON. Code is left out, and only its name is kept."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

import tree

from ...core.options import plain


@dataclass(frozen=True)
class LeftOut:
    """Stands for a function, a class or another object that the reader has to give again."""

    name: str


def describe(value: Any) -> Any:
    match value := plain(value):
        case _ if isinstance(value, Enum) or hasattr(value, "_fields"):
            pass  # It would come back as a bare string, number or tuple.
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [describe(item) for item in value]
        case tuple():
            return {"tuple": [describe(item) for item in value]}
        case Mapping():  # Its keys may be numbers.
            return {"dict": [[describe(key), describe(item)] for key, item in value.items()]}
    return {"left_out": getattr(value, "__name__", type(value).__name__)}


def rebuild(described: Any) -> Any:
    match described:
        case list():
            return [rebuild(item) for item in described]
        case {"tuple": [*items]}:
            return tuple(map(rebuild, items))
        case {"dict": [*entries]}:
            return {rebuild(key): rebuild(item) for key, item in entries}
        case {"left_out": str(name)}:
            return LeftOut(name)
        case dict():
            raise ValueError(f"{described!r:.80} describes no option.")
    return described


def left_out_of(value: Any) -> list[str]:
    return [leaf.name for leaf in tree.flatten(value) if isinstance(leaf, LeftOut)]
