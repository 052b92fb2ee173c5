"""A TensorFlow subject's weights."""

from collections.abc import Iterator
from typing import Any

import torch
from ray.rllib.models.tf.tf_modelv2 import TFModelV2, tf
from torch import Tensor

from ..source import Mentions
from ..subjects import Subject
from .common import RESTORED, Gradients, Parameters, is_stock


class TFParameters(Parameters):
    def registered(self) -> dict[str, Any]:
        return self._model.variables(as_dict=True)

    def unregistered(self) -> list[str]:
        known = {id(_raw(variable)) for variable in self._model.variables()}
        return [v.name for v in self._taped()[0].watched_variables() if id(v) not in known]

    def values(self) -> dict[str, Tensor]:
        return {name: torch.tensor(x.numpy()) for name, x in self.registered().items()}

    def assign(self, values: dict[str, Tensor]) -> None:
        for name, variable in self.registered().items():
            if name in values and tuple(variable.shape) == values[name].shape:
                variable.assign(values[name].numpy())

    def gradients(self) -> Gradients:
        trainable = self._model.trainable_variables(as_dict=True)
        tape, outputs = self._taped()
        found = tape.gradient([*outputs.values()], {k: _raw(v) for k, v in trainable.items()})
        # Keras's flag freezes nothing under RLlib, but says that a stop_gradient is meant.
        flagged = self._flagged()
        if any(found.get(name) is not None for name in flagged):
            self._subject.notes.append(
                "RLlib still trains a Keras layer that has trainable=False. To freeze it, pass "
                "its output through tf.stop_gradient."
            )
        return {
            name: None if gradient is None else torch.tensor(tf.convert_to_tensor(gradient).numpy())
            for name, gradient in found.items()
            if name not in flagged
        }

    def outputs_without_gradient(self) -> list[str]:
        trainable = self._model.trainable_variables()
        if self._flagged() or len(trainable) < len(self._model.variables()):
            return []  # Here a frozen output and a detached one look the same.
        tape, outputs = self._taped()
        return [
            name
            for name in ("logits", "values")
            if name in outputs and _varies(outputs[name])
            if all(x is None for x in tape.gradient(outputs[name], tape.watched_variables()))
        ]

    def restored_copies(self) -> dict[str, Subject]:
        values = [variable.numpy() for variable in self._model.variables()]
        copy = self._new_copy(seed=1)
        for variable, value in zip(copy.model.variables(), values, strict=True):
            variable.assign(value)
        return {RESTORED: copy}

    def switched_off(self) -> set[str]:
        read = set(map(id, self._taped()[0].watched_variables()))
        unread = {name for name, x in self.registered().items() if id(_raw(x)) not in read}
        named = self._held_as(Mentions(_models_in(self._model)).in_passes)
        return {name for x in named if (names := self._names_in([x])) <= unread for name in names}

    def _for_other_losses(self) -> set[str]:
        return self._names_in(self._held_as(Mentions(_models_in(self._model)).only_elsewhere))

    def _held_as(self, names: set[str]) -> list[Any]:
        models = _models_in(self._model)
        return [x for model in models for name, x in vars(model).items() if name in names]

    def _stock_networks(self) -> Iterator[tuple[Any, set[str], set[str]]]:
        for model in filter(is_stock, _models_in(self._model)):
            layers = getattr(getattr(model, "base_model", None), "layers", [])
            critic = self._names_in([layer for layer in layers if "value" in layer.name])
            yield model, critic, self._names_in([model])

    def _flagged(self) -> set[str]:
        held = [x for model in _models_in(self._model) for x in vars(model).values()]
        flagged = {id(v) for x in held for v in getattr(x, "non_trainable_weights", [])}
        return {name for name, variable in self.registered().items() if id(variable) in flagged}

    def _names_in(self, holders: list[Any]) -> set[str]:
        found = set(map(id, TFModelV2._find_sub_modules("", holders).values()))
        return {name for name, variable in self.registered().items() if id(variable) in found}

    def _taped(self) -> tuple[Any, dict[str, Any]]:
        with tf.GradientTape(persistent=True) as tape:
            return tape, self._trained_outputs()


def _models_in(model: TFModelV2) -> Iterator[TFModelV2]:
    yield model
    for held in vars(model).values():
        items = held.values() if isinstance(held, dict) else held
        for inner in items if isinstance(held, dict | list | tuple) else [held]:
            if isinstance(inner, TFModelV2):
                yield from _models_in(inner)


def _varies(output: Any) -> bool:
    return bool((output.numpy() != output.numpy()[:1]).any())


def _raw(variable: Any) -> Any:
    """Return the TensorFlow variable, which Keras 3 wraps."""
    return variable if callable(variable.value) else variable.value
