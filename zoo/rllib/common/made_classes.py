"""Lets pickle store an object whose class was made as needed, and so has no name to go by."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

Maker = TypeVar("Maker", bound=Callable[..., Any])


class Recipe:
    """A call that makes a class. Unpickling it makes the call, and so gives the class."""

    def __init__(self, make: Callable[..., type], arguments: tuple[Any, ...]) -> None:
        self._make, self._arguments = make, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._make, tuple(map(by_recipe, self._arguments))


_recipes: WeakKeyDictionary[type, Recipe] = WeakKeyDictionary()


def class_factory(make: Maker) -> Maker:
    """Decorate a function that makes a class, so that the same arguments give the same class."""
    made: WeakValueDictionary[tuple[Any, ...], type] = WeakValueDictionary()

    @wraps(make)
    def make_once(*arguments: Any) -> type:
        if (cls := made.get(arguments)) is None:
            made[arguments] = cls = make(*arguments)
            _recipes[cls] = Recipe(make_once, arguments)
        return cls

    return make_once  # type: ignore[return-value]


def by_recipe(value: Any) -> Any:
    """Return what to pickle in a value's place: a made class's recipe, or else the value."""
    return _recipes.get(value, value) if isinstance(value, type) else value


def blank(cls: type) -> Any:
    """Make an instance for pickle to fill in, without running its class's `__new__`."""
    return object.__new__(cls)


def with_mixin(base: type, mixin: type) -> type:
    """Return a class of the same name with the mixin in front, unless it has the mixin already."""
    if issubclass(base, mixin):
        return base
    return type(base.__name__, (mixin, base), {"__module__": base.__module__})
