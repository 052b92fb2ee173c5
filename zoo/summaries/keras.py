"""Lists the layers of a TFModelV2, from the Keras models that it holds."""

import math
from collections.abc import Iterator
from typing import Any

import tree

from .tables import Layer, Section


def describe_keras(model: Any) -> Section:
    # What RLlib trains, which Keras's own flags do not decide.
    trained = {id(variable) for variable in model.trainable_variables()}
    unlisted = {id(v): (name, v) for name, v in model.variables(as_dict=True).items()}

    def sizes(variables: list[Any]) -> tuple[int, int]:
        counts = {id(variable): math.prod(map(int, variable.shape)) for variable in variables}
        return sum(counts.values()), sum(counts[key] for key in counts.keys() & trained)

    layers = []
    for layer in _layers_in(vars(model)):
        if own := [unlisted.pop(id(v))[1] for v in layer.weights if id(v) in unlisted]:
            layers.append(Layer(layer.name, type(layer).__name__, _shape(layer), *sizes(own)))
    layers += [Layer(name, "Variable", None, *sizes([v])) for name, v in unlisted.values()]
    states = {str(index): tuple(x.shape) for index, x in enumerate(model.get_initial_state())}
    return Section(type(model).__name__, layers, states, [])


def _layers_in(holder: Any) -> Iterator[Any]:
    if isinstance(holder, dict | list | tuple):
        for child in holder.values() if isinstance(holder, dict) else holder:
            yield from _layers_in(child)
    elif hasattr(holder, "view_requirements"):  # A ModelV2 inside another.
        yield from _layers_in(vars(holder))
    elif hasattr(holder, "layers"):
        yield from _layers_in(list(holder.layers))
    elif hasattr(holder, "trainable_weights"):
        yield holder


def _shape(layer: Any) -> tuple[int | str, ...] | None:
    try:
        shape = tree.flatten(layer.output)[0].shape
    except (AttributeError, ValueError):  # It is not part of a functional model.
        return None
    axes = shape if isinstance(shape, tuple) else shape.as_list()
    return "B", *("T" if size is None else size for size in axes[1:])
