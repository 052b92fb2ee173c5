"""A TensorFlow subject's weights."""

from typing import Any

import numpy as np
import torch
from ray.rllib.models.tf.tf_modelv2 import tf
from torch import Tensor

from ..feeding import TFSubject
from ..subjects import Subject
from .common import RESTORED, SHAPE, is_stock


class TFParameters:
    def __init__(self, subject: TFSubject) -> None:
        self._subject, self._model = subject, subject.model

    def registered(self) -> dict[str, Any]:
        return self._model.variables(as_dict=True)

    def wake_zeros(self) -> None:
        random = np.random.default_rng(0)
        for variable in self._model.variables():
            shape = [int(size) for size in variable.shape]
            if len(shape) > 1 and not variable.numpy().any():
                scale = 0.1 * np.prod(shape[:-1]) ** -0.5
                variable.assign(random.normal(0, scale, shape).astype(variable.numpy().dtype))

    def unregistered(self) -> list[str]:
        known = {id(_raw(variable)) for variable in self._model.variables()}
        return [v.name for v in self._taped()[0].watched_variables() if id(v) not in known]

    def gradients(self) -> dict[str, Tensor | None]:
        # Keras's flag freezes nothing under RLlib, but says that a stop_gradient is meant.
        holders = [x for x in vars(self._model).values() if hasattr(x, "non_trainable_weights")]
        flagged = {id(v) for holder in holders for v in holder.non_trainable_weights}
        trainable = self._model.trainable_variables(as_dict=True)
        tape, outputs = self._taped()
        found = {
            name: None if gradient is None else torch.tensor(tf.convert_to_tensor(gradient).numpy())
            for name, gradient in tape.gradient(
                outputs, {k: _raw(v) for k, v in trainable.items()}
            ).items()
        }
        if any(found[name] is not None for name, v in trainable.items() if id(v) in flagged):
            self._subject.notes.append(
                "RLlib still trains a Keras layer that has trainable=False. To freeze it, pass "
                "its output through tf.stop_gradient."
            )
        is_rllibs = is_stock(self._model)
        return {
            name: gradient
            for name, gradient in found.items()
            if id(trainable[name]) not in flagged and not (is_rllibs and gradient is None)
        }

    def outputs_without_gradient(self) -> list[str]:
        return []  # Here a frozen output and a detached one look the same.

    def restored_copies(self) -> dict[str, Subject]:
        copy = self._subject.builder.build_subject(seed=1)
        copy.use_critic = self._subject.use_critic
        copy.run(copy.sample(*SHAPE))  # Makes any layers that come late.
        for theirs, ours in zip(copy.model.variables(), self._model.variables(), strict=True):
            theirs.assign(ours.numpy())
        return {RESTORED: copy}

    def _taped(self) -> tuple[Any, list[Any]]:
        subject = self._subject
        with tf.GradientTape() as tape:
            outputs = subject.call_natively(subject.batch(subject.sample(*SHAPE)), training=True)
        return tape, [output for output in outputs[:2] if output is not None]


def _raw(variable: Any) -> Any:
    """Keras 3 wraps TensorFlow's variables."""
    return variable if callable(variable.value) else variable.value
