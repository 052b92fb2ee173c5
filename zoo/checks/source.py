"""What the code of a model's classes mentions."""

import inspect
import re
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any

from ..rllib.common.kinds import is_modelv2_class, is_users

_CALLED_BY_RLLIB = re.compile("^_?forward|^(value_function|compute_values|call|__call__)$")
_LIBRARIES = {"builtins", "typing", "keras", "tf_keras", "tensorflow"}


def users_classes(cls: type) -> list[type]:
    """Return the class and those of its bases that are neither ours nor a library's."""
    # A class that a call of `type` makes from an abstract base gives `abc` as its module.
    users = [x for x in cls.__mro__ if is_users(x) and (x.__module__ != "abc" or _has_code(x))]
    return [base for base in users if base.__module__.partition(".")[0] not in _LIBRARIES]


def algorithm_classes(cls: type) -> list[type]:
    """Return the bases that give a ModelV2 one algorithm's heads, as DQN's and SAC's models do."""
    bases = cls.__mro__ if is_modelv2_class(cls) else ()
    return [base for base in bases if base.__module__.startswith("ray.rllib.algorithms.")]


class Mentions:
    """The attributes that the methods of some objects name, directly or through other methods."""

    def __init__(self, holders: Iterable[Any]) -> None:
        self._by_method: dict[str, set[str]] = {}
        algorithms_own: set[str] = set()
        for holder_class in set(map(type, holders)):
            replaced: set[str] = set()
            for cls in users_classes(holder_class) + algorithm_classes(holder_class):
                for name in vars(cls).keys() - replaced:
                    names = {word for code in _code_of(vars(cls)[name]) for word in code.co_names}
                    self._by_method.setdefault(name, set()).update(names)
                    replaced |= {name} - names  # Unless it calls the base's.
            for cls in algorithm_classes(holder_class):
                for code in _code_of(vars(cls).get("__init__")):
                    algorithms_own.update(code.co_names, map(str, code.co_consts))
        self.in_passes = self._reached(set(filter(_CALLED_BY_RLLIB.search, self._by_method)))
        others = self._by_method.keys() - self.in_passes - self._reached({"__init__", "setup"})
        self.only_elsewhere = (self._reached(others) | algorithms_own) - self.in_passes
        """Such as the layers of a central critic, which an algorithm's own loss calls."""

    def _reached(self, names: set[str]) -> set[str]:
        further = names.union(*(self._by_method.get(name, ()) for name in names))
        return names if further == names else self._reached(further)


def option_names(cls: type) -> set[str]:
    """Return every word by which the class might read an option."""
    words: list[Any] = []
    for base in users_classes(cls) + algorithm_classes(cls):
        for name, member in vars(base).items():
            words += member if isinstance(member, dict) and not name.startswith("__") else []
            for code in _code_of(member):
                words += code.co_consts
                if name == "__init__":
                    words += code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    words += [word for group in words if isinstance(group, tuple | frozenset) for word in group]
    return {word for word in words if isinstance(word, str) and word.isidentifier()}


def _has_code(cls: type) -> bool:
    return any(any(_code_of(member)) for member in vars(cls).values())


def _code_of(member: Any) -> Iterator[CodeType]:
    """Return the code of a method, and of the lambdas and comprehensions in it."""
    if isinstance(member, property):
        member = member.fget
    if not isinstance(member, CodeType):
        is_method = inspect.isroutine(member) or hasattr(member, "__wrapped__")
        member = getattr(inspect.unwrap(member), "__code__", None) if is_method else None
    if member:
        yield member
        for constant in member.co_consts:
            yield from _code_of(constant)
