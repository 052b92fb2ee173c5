"""The ready-made TFModelV2s."""

from ....networks.fc import ActionMasked, FreezableFC, Gated
from ....networks.impala import ImpalaCNN
from ....networks.lstm import SeparateLSTM
from .modelv2 import ZooTFModel


class FreezableFCModel(ZooTFModel):
    """`zoo_fc_tf`."""

    network_class = FreezableFC


class SeparateLSTMModel(ZooTFModel):
    """`zoo_lstm_tf`."""

    network_class = SeparateLSTM


class ImpalaCNNModel(ZooTFModel):
    """`zoo_impala_tf`."""

    network_class = ImpalaCNN


class ActionMaskedModel(ZooTFModel):
    """`zoo_masked_tf`."""

    network_class = ActionMasked


class GatedModel(ZooTFModel):
    """`zoo_gated_tf`."""

    network_class = Gated
