"""Parses a pickle into plain containers, and an inert node for each name and each call.

Pickle's machine never gets hold of a real class, function or object here. So whatever a file
asks for, it can only make more nodes.
"""

import pickle
from typing import IO, Any


class Node(type):
    """A global name, or the result of a call. It is a class, since pickle may instantiate it."""

    module: str
    name: str
    callee: "Node | None"
    """None for a name. A call has the `module` and the `name` of what it calls."""
    arguments: tuple[Any, ...]
    state: Any
    items: list[tuple[Any, Any]]

    @property
    def path(cls) -> str:
        return f"{cls.module}.{cls.name}"

    @property
    def calls_a_name(cls) -> bool:
        """Whether it is the call of a global name, and not of another call's result."""
        return cls.callee is not None and cls.callee.callee is None

    def calls_cloudpickle(cls, function: str) -> bool:
        """Return whether it is a call of that helper, from any copy of cloudpickle."""
        return cls.calls_a_name and "cloudpickle" in cls.module and cls.name == function

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        call = _node(cls.module, cls.name, cls, arguments)
        # cloudpickle fills a function or a class by a further call, whose result it drops.
        if any(map(call.calls_cloudpickle, ("_function_setstate", "_class_setstate"))):
            target, state = arguments
            if isinstance(target, Node):
                target.state = state
        return call

    def __setstate__(cls, state: Any) -> None:
        cls.state = state

    def __setitem__(cls, key: Any, value: Any) -> None:
        cls.items.append((key, value))

    def append(cls, value: Any) -> None:
        """Drop the value, since nothing is rebuilt from a subclass of list or set."""

    extend = add = append


def _node(module: str, name: str, callee: Node | None = None, arguments: Any = ()) -> Node:
    members = {"module": module, "name": name, "callee": callee, "arguments": arguments}
    return Node("Node", (), members | {"state": None, "items": [], "__new__": Node.__call__})


class _Parser(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Node:
        return _node(module, name)


def parse(stream: IO[bytes]) -> Any:
    """Return the pickle's content, with a `Node` for all but its plain values and containers."""
    return _Parser(stream).load()
