"""The ready-made TFModelV2s."""

from ....networks.fc import ActionMasked, FreezableFC, Gated
from ....networks.impala import ImpalaCNN
from ....networks.lstm import SeparateLSTM
from .modelv2 import ZooTFModel


class FreezableFCModel(ZooTFModel):
    """The TensorFlow version of `zoo_fc`, registered as `zoo_fc_tf`."""

    network_class = FreezableFC


class SeparateLSTMModel(ZooTFModel):
    """The TensorFlow version of `zoo_lstm`, registered as `zoo_lstm_tf`."""

    network_class = SeparateLSTM


class ImpalaCNNModel(ZooTFModel):
    """The TensorFlow version of `zoo_impala`, registered as `zoo_impala_tf`."""

    network_class = ImpalaCNN


class ActionMaskedModel(ZooTFModel):
    """The TensorFlow version of `zoo_masked`, registered as `zoo_masked_tf`."""

    network_class = ActionMasked


class GatedModel(ZooTFModel):
    """The TensorFlow version of `zoo_gated`, registered as `zoo_gated_tf`."""

    network_class = Gated
