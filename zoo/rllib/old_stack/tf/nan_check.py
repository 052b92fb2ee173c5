"""Finds a faulty batch in TensorFlow, and hands it to the torch policy's check to be judged."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
import torch
import tree

from ....core.gates import STAND_INS_FOR_NAN
from ....core.nan_check import DIVERGED, NAN_OUTPUT, DeferErrors
from ....core.policy import Policy
from ....core.ranges import range_fault
from ....spaces.errors import ZooError
from ....spaces.gates import Gate, nan_in_gate
from ....spaces.parts import Path
from ....spaces.ranges import Range
from .tensors import read_gate


def checked_inputs(
    policy: Policy,
    observation: Any,
    x: list[tf.Tensor],
    decides: tf.Tensor | None,
    defer_errors: DeferErrors,
    returns: Sequence[Any] | None,
) -> list[tf.Tensor]:
    """Do what `NanCheck.check_inputs` does, for an `x` in the order of the network's inputs."""
    layout = policy.layout
    names = [part.name for part in layout.inputs]
    indices = [tf.convert_to_tensor(allowed.part.pick(observation)) for allowed in layout.ranges]
    unsure = _unsure_entries(policy.gate, observation) if policy.gate else {}
    rewards = [*map(tf.convert_to_tensor, returns or ())]

    def judge(x: Any, indices: Any, is_unsure: Any, gate: Any, rewards: Any) -> list[Any]:
        for allowed, values in zip(layout.ranges, indices, strict=True):
            if fault := range_fault([allowed], _nested(allowed.part.path, values), 1, True):
                raise ZooError(fault)
        if paths := [path for path, flag in zip(unsure, is_unsure, strict=True) if flag]:
            raise ZooError(nan_in_gate(paths[0]))
        cleaned = policy.nan_check.check_floats(
            dict(zip(names, x, strict=True)),
            gate[0] if gate else None,
            defer_errors,
            None if returns is None else rewards,
        )
        return [tensor.numpy() for tensor in cleaned.values()]

    floats = [x[names.index(part.name)] for part in layout.float_parts]
    total = sum((tf.reduce_sum(tf.cast(v, tf.float32)) for v in [*floats, *rewards]), 0.0)
    faults = [~tf.math.is_finite(total), *map(_is_outside, layout.ranges, indices)]
    arguments = x, indices, [*unsure.values()], [] if decides is None else [decides], rewards
    return _replaced_if(tf.reduce_any([*faults, *unsure.values()]), x, judge, arguments)


def checked_logits(logits: tf.Tensor, weights: Sequence[tf.Variable]) -> tf.Tensor:
    """Return the logits once they are known to hold no NaN, which a mask would hide."""

    def refuse(*tensors: torch.Tensor) -> Any:
        raise ZooError(NAN_OUTPUT if all(x.isfinite().all() for x in tensors) else DIVERGED)

    return _replaced_if(tf.reduce_any(tf.math.is_nan(logits)), [logits], refuse, weights)[0]


def _is_outside(allowed: Range, values: tf.Tensor) -> Any:
    if allowed.part.is_encoded(values.shape.as_list(), 1, values.dtype.is_floating):
        return False  # By the old stack's preprocessor.
    numbers = values if values.dtype.is_floating else tf.cast(values, tf.int64)
    nearest = tf.minimum(tf.maximum(tf.cast(values, tf.int64), allowed.lowest), allowed.highest)
    misses = tf.not_equal(tf.cast(nearest, numbers.dtype), numbers) & tf.not_equal(numbers, 0)
    return tf.reduce_any(misses)


def _unsure_entries(gate: Gate, observation: Any) -> dict[Path, tf.Tensor]:
    """Return, by entry, whether a NaN there decides the gate, which may be TensorFlow code."""

    def hangs_on_nan(path: Path) -> tf.Tensor:
        def fill(number: float, where: Path, values: Any) -> Any:
            if where != path:
                return values
            values = tf.cast(values, tf.float32)
            return tf.where(tf.math.is_nan(values), number, values)

        low, zero, high = (
            read_gate(gate, tree.map_structure_with_path(partial(fill, number), observation))
            for number in STAND_INS_FOR_NAN
        )
        return tf.reduce_any(tf.not_equal(low, zero) | tf.not_equal(zero, high))

    found = {}
    for path, values in tree.flatten_with_path(observation):
        tensor = tf.convert_to_tensor(values)
        if tensor.dtype.is_floating and (gate.function or path == gate.part.path):
            has_nan = tf.reduce_any(tf.math.is_nan(tensor))
            found[path] = tf.cond(has_nan, partial(hangs_on_nan, path), lambda: tf.constant(False))
    return found


def _replaced_if(
    is_faulty: tf.Tensor, tensors: list[Any], judge: Callable[..., Any], arguments: Sequence[Any]
) -> list[Any]:
    """Return the tensors, or after a fault what `judge` makes of the arguments in torch."""

    def in_torch(*arrays: Any) -> list[Any]:
        converted = [torch.from_numpy(np.array(array)) for array in arrays]
        return judge(*tree.unflatten_as(arguments, converted))

    def in_graph() -> list[Any]:
        flat = [*map(tf.convert_to_tensor, tree.flatten(arguments))]
        found = tf.nest.flatten(tf.numpy_function(in_torch, flat, [x.dtype for x in tensors]))
        return [tf.ensure_shape(new, old.shape) for new, old in zip(found, tensors, strict=True)]

    if not tf.executing_eagerly():
        return tf.nest.flatten(tf.cond(is_faulty, in_graph, lambda: tensors))
    if not is_faulty:
        return tensors
    return [*map(tf.constant, in_torch(*(x.numpy() for x in tree.flatten(arguments))))]


def _nested(path: tuple[Any, ...], values: Any) -> Any:
    return {path[0]: _nested(path[1:], values)} if path else values
