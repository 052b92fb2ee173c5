"""Lists the layers of a TFModelV2, from the Keras models that it holds."""

import math
from collections.abc import Iterator
from typing import Any

import tree

from .tables import Layer, Section


def describe_keras(model: Any) -> Section:
    # RLlib keeps one variable of each name, and under Keras 3 every kernel has the same.
    known = {id(v): (name, v) for name, v in model.variables(as_dict=True).items()}
    held = list(_layers_in(vars(model)))
    variables = {id(v): (v.name, v) for layer in held for v in layer.weights} | known
    unlisted = dict(variables)

    layers = []
    for layer in held:
        if hasattr(layer, "layers"):
            continue
        if layer_variables := [unlisted.pop(id(v))[1] for v in layer.weights if id(v) in unlisted]:
            layers.append(
                Layer(layer.name, type(layer).__name__, _shape(layer), *_sizes(layer_variables))
            )
    layers += [Layer(name, "Variable", None, *_sizes([v])) for name, v in unlisted.values()]
    states = {str(index): tuple(x.shape) for index, x in enumerate(model.get_initial_state())}
    notes = []
    if (found := len(model.variables())) < len(variables):
        notes.append(
            f"RLlib finds only {found} of these {len(variables)} tensors, and neither trains nor "
            "saves the others. If this is Keras 3, install tf-keras and set "
            "TF_USE_LEGACY_KERAS=1, or use a zoo model."
        )
    return Section(type(model).__name__, layers, states, notes)


def _sizes(variables: list[Any]) -> tuple[int, int]:
    """Count all weights and the trainable ones, by each variable's own flag as RLlib does."""
    counts = [math.prod(map(int, variable.shape)) for variable in variables]
    return sum(counts), sum(n for n, v in zip(counts, variables, strict=True) if v.trainable)


def _layers_in(holder: Any) -> Iterator[Any]:
    """Return the Keras layers, and the Keras models around them."""
    if isinstance(holder, dict | list | tuple):
        for child in holder.values() if isinstance(holder, dict) else holder:
            yield from _layers_in(child)
    elif hasattr(holder, "view_requirements"):  # A ModelV2 inside another.
        yield from _layers_in(vars(holder))
    elif hasattr(holder, "trainable_weights"):
        yield from _layers_in(list(getattr(holder, "layers", [])))
        yield holder


def _shape(layer: Any) -> tuple[int | str, ...] | None:
    try:
        shape = tree.flatten(layer.output)[0].shape
    except (AttributeError, ValueError):  # It is not part of a functional model.
        return None
    axes = shape if isinstance(shape, tuple) else shape.as_list()
    return "B", *("T" if size is None else size for size in axes[1:])
