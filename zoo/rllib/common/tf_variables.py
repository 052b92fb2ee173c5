"""Reads and writes TensorFlow variables in either mode, without importing TensorFlow."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

from numpy.typing import NDArray


@contextmanager
def session_of(policy: Any) -> Iterator[None]:
    """Make a graph-mode policy's session the default, so that its variables can be reached."""
    with ExitStack() as stack:
        if session := policy.get_session():
            stack.enter_context(session.graph.as_default())
            stack.enter_context(session.as_default())
        yield


def read_variables(variables: list[Any], session: Any = None) -> list[NDArray[Any]]:
    if variables and _is_in_a_graph(variables[0]):
        return (session or _default_session()).run(variables)
    return [variable.numpy() for variable in variables]


def write_variables(variables: Iterable[Any], arrays: Iterable[Any], session: Any = None) -> None:
    for variable, array in zip(variables, arrays, strict=True):
        if _is_in_a_graph(variable):
            # An assignment would add to the graph each time.
            initializer = variable.initializer
            (session or _default_session()).run(initializer, {initializer.inputs[1]: array})
        else:
            variable.assign(array)


def restart_optimizer(optimizer: Any) -> None:
    for variable in optimizer.variables():
        if _is_in_a_graph(variable):
            _default_session().run(variable.initializer)
        else:
            variable.assign(variable * 0)


def _is_in_a_graph(variable: Any) -> bool:
    return getattr(variable, "initializer", None) is not None


def _default_session() -> Any:
    session = import_module("tensorflow").compat.v1.get_default_session()
    if session is None:
        raise ValueError("In graph mode a model's weights are in its session: pass its Policy.")
    return session
