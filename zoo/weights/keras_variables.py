"""Reads the values of a Keras model's variables, in TensorFlow's graph mode too."""

from importlib import import_module
from typing import Any

from numpy.typing import NDArray

_ASSIGNMENTS = "AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp"


def keras_weights(model: Any) -> list[NDArray[Any]]:
    """Return the values of `model.weights`.

    Importing RLlib puts TensorFlow into graph mode. Keras 3 does not support that mode, and its
    `get_weights` fails for a model that was made in it.
    """
    held = [variable.value for variable in model.weights]
    # Only a variable in a graph has an initializer. Keras 2's `value` is a method, and has none.
    if not any(getattr(variable, "initializer", None) is not None for variable in held):
        return model.get_weights()
    tf = import_module("tensorflow")
    try:
        if session := tf.compat.v1.get_default_session():
            return session.run(held)
        with tf.compat.v1.Session(graph=held[0].graph) as session:
            # The first values, `set_weights` and `load_weights` have only added assignments to the
            # graph. In their order, these give the values that eager mode would have given.
            for operation in session.graph.get_operations():
                if operation.type in _ASSIGNMENTS and _is_of(operation, held):
                    session.run(operation)
            return session.run(held)
    except tf.errors.OpError as error:
        raise ValueError(
            f"The weights of the Keras model {model.name!r} cannot be read, since it was made in "
            "TensorFlow's graph mode, which importing RLlib switches on. Import tensorflow before "
            "RLlib, and the model is made in eager mode."
        ) from error


def _is_of(assignment: Any, variables: list[Any]) -> bool:
    return any(assignment.inputs[0] is variable.handle for variable in variables)
