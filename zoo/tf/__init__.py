"""The TensorFlow twins. Keras is imported only when one is built."""

from .classes import ActionMaskedModel, FreezableFCModel, ImpalaCNNModel, SeparateLSTMModel

__all__ = ["ActionMaskedModel", "FreezableFCModel", "ImpalaCNNModel", "SeparateLSTMModel"]
