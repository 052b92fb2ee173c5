"""Lets pickle store an object whose class was made as needed, and so has no name to go by."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

Maker = TypeVar("Maker", bound=Callable[..., Any])


class Recipe:
    """Is unpickled as the class itself."""

    def __init__(self, make: Callable[..., type], arguments: tuple[Any, ...]) -> None:
        self._make, self._arguments = make, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._make, tuple(map(by_recipe, self._arguments))


_recipes: WeakKeyDictionary[type, Recipe] = WeakKeyDictionary()


def remade(make: Maker) -> Maker:
    """For a function that makes a class. The same arguments then give the same class."""
    made: WeakValueDictionary[tuple[Any, ...], type] = WeakValueDictionary()

    @wraps(make)
    def make_once(*arguments: Any) -> type:
        if (cls := made.get(arguments)) is None:
            made[arguments] = cls = make(*arguments)
            _recipes[cls] = Recipe(make_once, arguments)
        return cls

    return make_once  # type: ignore[return-value]


def by_recipe(value: Any) -> Any:
    """What to pickle in the value's place."""
    return _recipes.get(value, value) if isinstance(value, type) else value


def blank(cls: type) -> Any:
    return object.__new__(cls)


def with_mixin(base: type, mixin: type) -> type:
    if issubclass(base, mixin):
        return base
    return type(base.__name__, (mixin, base), {"__module__": base.__module__})
