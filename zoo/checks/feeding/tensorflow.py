"""How the old stack feeds a TensorFlow ModelV2. TensorFlow must be in eager mode."""

from collections.abc import Callable
from typing import Any

import torch
import tree
from ray.rllib.models.tf.tf_modelv2 import tf
from torch import Tensor

from ..subjects import Batch, Outputs, require_tensor
from .modelv2 import ModelV2Subject


class TFSubject(ModelV2Subject):
    framework = "tf"

    def call_natively(self, batch: Batch, training: bool) -> Outputs:
        return self._call(batch, is_training=training)

    def compute_values(self, *arguments: Any) -> Any:
        values = super().compute_values()
        return values if tf.is_tensor(values) else require_tensor("the values", values)

    def call_traced(self, batch: Batch) -> None:
        traced = tf.function(lambda given: self._call(given, is_training=False), autograph=False)
        try:
            with tf.variable_creator_scope(_refuse_variable):
                traced(self.native(batch))
        finally:
            self.infer(batch)  # What the model keeps of its last call is symbolic until then.

    def native(self, nested: Any) -> Any:
        converted = tree.map_structure(lambda x: tf.constant(x.detach().numpy()), nested)
        return {key: converted[key] for key in nested} if isinstance(nested, dict) else converted

    def to_torch(self, nested: Any) -> Any:
        return tree.map_structure(
            lambda x: torch.tensor(x.numpy()) if tf.is_tensor(x) else x, nested
        )

    def gradient(self, function: Callable[[Any], Any], inputs: Any, weights: Tensor) -> Any:
        inputs = self.native(inputs)
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            weighted = tf.reshape(function(inputs), [-1]) * self.native(weights.flatten())
        return self.to_torch(tape.gradient(weighted, inputs, unconnected_gradients="zero"))


def _refuse_variable(*_: Any, **keywords: Any) -> None:
    raise ValueError(
        f"Each call makes a variable {keywords.get('name')!r}, which RLlib refuses under "
        "framework='tf2'. Make it in the constructor."
    )
