"""Hands a TensorFlow batch that holds NaN or inf to the blueprint's `Screen`."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
import torch

from ..core.bad_numbers import BAD_REWARD
from ..core.wiring import Wiring
from ..rllib.old_stack.adapter import is_remote_worker


def screened(
    wiring: Wiring, x: list[tf.Tensor], decides: Any, roles: Sequence[str], returns: Sequence[Any]
) -> list[tf.Tensor]:
    """`x`, in the order of the network's inputs, as `Screen.cleaned` leaves it."""
    inputs, gate = wiring.network.inputs, wiring.gate

    def clean(*arrays: Any) -> list[Any]:
        tensors = [torch.tensor(array) for array in arrays]
        by_name = {part.name: tensor for part, tensor in zip(inputs, tensors, strict=False)}
        if gate and gate.function is None and gate.part in wiring.float_parts:
            entry = _nested(gate.part.path, by_name[gate.part.name])
            wiring.screen.require_sure_gate(entry, 1, is_remote_worker)
        flags = tensors[-1] if gate else None
        cleaned = wiring.screen.cleaned(wiring.network, by_name, flags, roles, is_remote_worker)
        if not all(values.isfinite().all() for values in tensors[len(x) :][: len(returns)]):
            raise ValueError(BAD_REWARD)
        return [tensor.numpy() for tensor in cleaned.values()]

    floats = [values for part, values in zip(inputs, x, strict=True) if part in wiring.float_parts]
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
