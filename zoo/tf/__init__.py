"""The first five models in TensorFlow. Keras is imported only when one is built."""

from ..rllib.old_stack.tf.classes import (
    ActionMaskedModel,
    FreezableFCModel,
    GatedModel,
    ImpalaCNNModel,
    SeparateLSTMModel,
)

__all__ = [
    "ActionMaskedModel",
    "FreezableFCModel",
    "GatedModel",
    "ImpalaCNNModel",
    "SeparateLSTMModel",
]
