"""The ready-made torch ModelV2s."""

from ...core.network import Network
from ...networks.attention import AttentionMemory
from ...networks.auto import AutoNet
from ...networks.board import BoardNet
from ...networks.cnn import PlainCNN
from ...networks.fc import ActionMasked, FreezableFC, Gated
from ...networks.graph import GraphNet
from ...networks.gru import SeparateGRU
from ...networks.impala import ImpalaCNN
from ...networks.lstm import SeparateLSTM
from ...networks.set import SetNet
from ...networks.simba import SimBa
from ..common.adapter import class_for
from .modelv2 import ZooModel


class FreezableFCModel(ZooModel):
    """`zoo_fc` as a torch ModelV2."""

    network_class = FreezableFC


class SeparateLSTMModel(ZooModel):
    """`zoo_lstm` as a torch ModelV2."""

    network_class = SeparateLSTM


class ImpalaCNNModel(ZooModel):
    """`zoo_impala` as a torch ModelV2."""

    network_class = ImpalaCNN


class ActionMaskedModel(ZooModel):
    """`zoo_masked` as a torch ModelV2."""

    network_class = ActionMasked


class GatedModel(ZooModel):
    """`zoo_gated` as a torch ModelV2."""

    network_class = Gated


class PlainCNNModel(ZooModel):
    """`zoo_cnn` as a torch ModelV2."""

    network_class = PlainCNN


class SimBaModel(ZooModel):
    """`zoo_simba` as a torch ModelV2."""

    network_class = SimBa


class SeparateGRUModel(ZooModel):
    """`zoo_gru` as a torch ModelV2."""

    network_class = SeparateGRU


class AttentionMemoryModel(ZooModel):
    """`zoo_attention` as a torch ModelV2."""

    network_class = AttentionMemory


class SetNetModel(ZooModel):
    """`zoo_set` as a torch ModelV2."""

    network_class = SetNet


class GraphNetModel(ZooModel):
    """`zoo_graph` as a torch ModelV2."""

    network_class = GraphNet


class BoardNetModel(ZooModel):
    """`zoo_board` as a torch ModelV2."""

    network_class = BoardNet


class AutoNetModel(ZooModel):
    """`zoo_auto` as a torch ModelV2."""

    network_class = AutoNet


def model_class_for(network_class: type[Network]) -> type[ZooModel]:
    return class_for(ZooModel, network_class, globals())
