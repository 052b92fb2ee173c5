"""What `Policy` does to tensors, in TensorFlow. There is one batch axis, and no time axis."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ....core.policy import Policy
from ....spaces.actions import HIGHEST_LOGIT, ILLEGAL_LOGIT, LOWEST_LOGIT, SUNKEN_LOGIT
from ....spaces.gates import Gate
from ....spaces.masks import Mask
from ....spaces.parts import Part


def read(policy: Policy, observation: Any, previous: Mapping[str, Any]) -> list[tf.Tensor]:
    """Return one float32 tensor for each of the network's inputs."""
    return [_encode(p, previous if p.is_previous else observation) for p in policy.layout.inputs]


def read_gate(gate: Gate, observation: Any) -> tf.Tensor:
    """Return whether each row needs a decision."""
    if gate.function is None:
        decides = _compare(gate, observation)
    else:
        rows = tf.nest.map_structure(_in_single_precision, observation)
        decides = tf.convert_to_tensor(gate.call(rows))
        count = tf.nest.flatten(rows)[0].shape.as_list()[0]
        gate.require_one_flag_a_row(decides.shape.as_list(), decides.dtype == tf.bool, count)
    return decides | gate.is_held_open


def _compare(gate: Gate, observation: Any) -> tf.Tensor:
    part, columns = gate.part, np.arange(gate.part.raw_size)[gate.elements]
    values = tf.convert_to_tensor(part.pick(observation))
    if part.is_categorical:
        opens = (_encode(part, observation) > 0) & gate.opening_slots
        columns = part.one_hot_slots[0]
    else:
        part.is_encoded(values.shape.as_list(), 1, values.dtype.is_floating)  # Checks the shape.
        opens = _is_above(gate, tf.reshape(values, [-1, part.size])[:, gate.elements])
    if gate.present:
        flags = tf.reshape(_encode(gate.present.part, observation), [-1, gate.present.part.size])
        opens &= tf.gather(flags, gate.present.places.ravel()[columns], axis=1) > 0.5
    return tf.reduce_any(opens, axis=1)


def _is_above(gate: Gate, values: tf.Tensor) -> tf.Tensor:
    if gate.reads_integers and not values.dtype.is_floating:
        whole = tf.cast(values, tf.int64)
        opens = whole > gate.above_as_integer
        return opens | (whole < 0) if values.dtype == tf.uint64 else opens
    gate.require_exact_on_floats()
    return tf.cast(values, tf.float32) > gate.above_as_float32


def finish_gated(policy: Policy, logits: tf.Tensor, observation: Any, decides: Any) -> tf.Tensor:
    """Finish the logits of the rows that decide, and give the others the idle action's."""
    shape = tf.stack([tf.size(decides, out_type=tf.int64), policy.actions.num_outputs])
    logits = tf.ensure_shape(
        tf.scatter_nd(tf.where(decides), logits, shape), [None, logits.shape[1]]
    )
    return tf.where(
        decides[:, None], finish(policy, logits, observation), policy.layout.idle_logits
    )


def finish(policy: Policy, logits: tf.Tensor, observation: Any) -> tf.Tensor:
    """Clamp the log-stds and apply the mask."""
    actions = policy.actions
    if actions.gaussians:
        logits = tf.clip_by_value(logits, -actions.limits, actions.limits)
    if not actions.mask:
        return logits
    choices = iter(tf.split(_read_mask(actions.mask, observation), actions.choice_sizes, axis=1))
    pieces = [logits[:, factor.outputs] for factor in actions.factors]
    for index, factor in enumerate(actions.factors):
        if factor.is_choice:
            legal = next(choices)
            illegal = ~legal & tf.reduce_any(legal, axis=1, keepdims=True)
            pieces[index] = tf.where(illegal, ILLEGAL_LOGIT, _above_illegal(pieces[index], illegal))
    return tf.concat(pieces, axis=1)


def _above_illegal(logits: tf.Tensor, illegal: tf.Tensor) -> tf.Tensor:
    logits = tf.where(illegal, -HIGHEST_LOGIT, logits)
    logits = tf.clip_by_value(logits, -HIGHEST_LOGIT, HIGHEST_LOGIT)
    best = tf.stop_gradient(tf.reduce_max(logits, axis=1, keepdims=True))
    return tf.maximum(tf.where(best < SUNKEN_LOGIT, logits - best, logits), LOWEST_LOGIT)


def _in_single_precision(values: Any) -> tf.Tensor:
    tensor = tf.convert_to_tensor(values)
    return tf.cast(tensor, tf.float32) if tensor.dtype.is_floating else tensor


def _encode(part: Part, batch: Any) -> tf.Tensor:
    tensor = tf.convert_to_tensor(part.pick(batch))
    if part.is_encoded(tensor.shape.as_list(), 1, tensor.dtype.is_floating):
        return tf.cast(tensor, tf.float32)
    owners, values = part.one_hot_slots
    components = tf.reshape(tf.cast(tensor, tf.int64), [-1, part.raw_size])
    return tf.cast(tf.equal(tf.gather(components, owners, axis=1), values), tf.float32)


def _read_mask(mask: Mask, observation: Any) -> tf.Tensor:
    vectors = []
    for part in mask.parts:
        vector = tf.reshape(_encode(part, observation), [-1, part.size])
        vectors.append(vector[:, 1::2] if part.is_categorical else vector)
    values = tf.concat(vectors, axis=1)
    flags = tf.equal(values, 1.0)
    is_odd = tf.not_equal(values, tf.cast(flags, tf.float32))
    if tf.executing_eagerly():
        if tf.reduce_any(is_odd):
            raise ValueError(mask.complaint(f"{float(values[is_odd][0]):g}"))
        return flags
    check = tf.debugging.Assert(~tf.reduce_any(is_odd), [mask.complaint("another value")])
    with tf.control_dependencies([check]):
        return tf.identity(flags)
