"""Checks a TensorFlow batch and the logits, as the blueprint's `Policy` does in torch."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
import torch
import tree

from ..core.bad_numbers import BAD_REWARD, DIVERGED, NAN_OUTPUT, gate_complaint
from ..core.gates import STAND_INS_FOR_NAN
from ..core.policy import Policy
from ..core.ranges import complaint_about
from ..rllib.old_stack.adapter import is_remote_worker
from ..spaces.errors import ZooError
from ..spaces.gates import Gate
from ..spaces.parts import Path
from ..spaces.ranges import Range
from .tensors import read_gate


def valid(policy: Policy, x: list[tf.Tensor], observation: Any) -> list[tf.Tensor]:
    """Return `x` once the indices are known to be in range, and the gate to read no NaN."""
    checks = [_check_range(allowed, observation) for allowed in policy.ranges]
    if policy.gate:
        checks += _check_gate(policy.gate, observation)
    return _after(checks, x)


def without_nan(logits: tf.Tensor, weights: Sequence[tf.Variable]) -> tf.Tensor:
    """Return the logits once they are known to hold no NaN, which a mask would hide."""

    def complain(*arrays: Any) -> str:
        return NAN_OUTPUT if all(np.isfinite(array).all() for array in arrays) else DIVERGED

    return _after([_check(tf.reduce_any(tf.math.is_nan(logits)), complain, weights)], [logits])[0]


def _check_range(allowed: Range, observation: Any) -> Any:
    part = allowed.part
    values = tf.convert_to_tensor(part.pick(observation))
    if part.is_encoded(values.shape.as_list(), 1, values.dtype.is_floating):
        return None  # By the old stack's preprocessor.
    numbers = values if values.dtype.is_floating else tf.cast(values, tf.int64)
    nearest = tf.minimum(tf.maximum(tf.cast(values, tf.int64), allowed.lowest), allowed.highest)
    misses = tf.not_equal(tf.cast(nearest, numbers.dtype), numbers) & tf.not_equal(numbers, 0)

    def complain(array: Any) -> Any:
        return complaint_about([allowed], _nested(part.path, array.copy()), 1, has_padding=True)

    return _check(tf.reduce_any(misses), complain, [values])


def _check_gate(gate: Gate, observation: Any) -> list[Any]:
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

    checks = []
    for path, values in tree.flatten_with_path(observation):
        tensor = tf.convert_to_tensor(values)
        if tensor.dtype.is_floating and (gate.function or path == gate.part.path):
            has_nan = tf.reduce_any(tf.math.is_nan(tensor))
            is_unsure = tf.cond(has_nan, partial(hangs_on_nan, path), lambda: tf.constant(False))
            checks.append(_check(is_unsure, partial(gate_complaint, path), []))
    return checks


def _check(is_faulty: tf.Tensor, complain: Callable[..., str], arguments: Sequence[Any]) -> Any:
    """Raise the message that `complain` makes of the arguments. In a graph, return that step."""

    def refuse(*arrays: Any) -> bool:
        raise ZooError(complain(*arrays))

    if tf.executing_eagerly():
        return refuse(*(argument.numpy() for argument in arguments)) if is_faulty else None

    def in_python() -> tf.Tensor:
        return tf.numpy_function(refuse, [*map(tf.convert_to_tensor, arguments)], tf.bool)

    return tf.cond(is_faulty, in_python, lambda: tf.constant(False))


def _after(checks: list[Any], tensors: list[tf.Tensor]) -> list[tf.Tensor]:
    """A graph runs only what its outputs depend on."""
    steps = [check for check in checks if check is not None]
    if not steps:
        return tensors
    with tf.control_dependencies(steps):
        return [tf.identity(tensor) for tensor in tensors]


def screened(
    policy: Policy, x: list[tf.Tensor], decides: Any, roles: Sequence[str], returns: Sequence[Any]
) -> list[tf.Tensor]:
    """`x`, in the order of the network's inputs, as `Screen.cleaned` leaves it."""
    inputs, gate = policy.network.inputs, policy.gate

    def clean(*arrays: Any) -> list[Any]:
        tensors = [torch.tensor(array) for array in arrays]
        by_name = {part.name: tensor for part, tensor in zip(inputs, tensors, strict=False)}
        flags = tensors[-1] if gate else None
        cleaned = policy.screen.cleaned(policy.network, by_name, flags, roles, is_remote_worker)
        if not all(values.isfinite().all() for values in tensors[len(x) :][: len(returns)]):
            raise ZooError(BAD_REWARD)
        return [tensor.numpy() for tensor in cleaned.values()]

    floats = [values for part, values in zip(inputs, x, strict=True) if part in policy.float_parts]
    total = sum(tf.reduce_sum(tf.cast(values, tf.float32)) for values in [*floats, *returns])
    arguments = [*x, *returns, *[decides] * bool(gate)]
    return _unless(tf.math.is_finite(tf.cast(total, tf.float32)), x, clean, arguments)


def _unless(is_fine: Any, x: list[Any], clean: Callable[..., Any], arguments: list[Any]) -> Any:
    if tf.executing_eagerly():
        return x if is_fine else [*map(tf.constant, clean(*(a.numpy() for a in arguments)))]

    def in_python() -> list[Any]:
        found = tf.nest.flatten(tf.numpy_function(clean, arguments, [tf.float32] * len(x)))
        return [tf.ensure_shape(new, old.shape) for new, old in zip(found, x, strict=True)]

    return tf.nest.flatten(tf.cond(is_fine, lambda: x, in_python))


def _nested(path: tuple[Any, ...], values: Any) -> Any:
    return {path[0]: _nested(path[1:], values)} if path else values
