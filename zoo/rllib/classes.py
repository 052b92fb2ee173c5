"""The ready-made RLModules. `old_stack/classes.py` has the ModelV2s."""

from typing import Any

from ..core.network import Network
from ..core.quiet import errors_only
from ..networks.attention import AttentionMemory
from ..networks.auto import AutoNet
from ..networks.board import BoardNet
from ..networks.cnn import PlainCNN
from ..networks.fc import ActionMasked, FreezableFC, Gated
from ..networks.graph import GraphNet
from ..networks.gru import SeparateGRU
from ..networks.impala import ImpalaCNN
from ..networks.lstm import SeparateLSTM
from ..networks.set import SetNet
from ..networks.simba import SimBa
from ..spaces.parts import Space
from .common.adapter import class_for
from .common.model_config import ZOO_OPTIONS, stored_spec
from .default_stack.module import ZooModule


class FreezableFCModule(ZooModule):
    """`zoo_fc` as an RLModule."""

    network_class = FreezableFC


class SeparateLSTMModule(ZooModule):
    """`zoo_lstm` as an RLModule."""

    network_class = SeparateLSTM


class ImpalaCNNModule(ZooModule):
    """`zoo_impala` as an RLModule."""

    network_class = ImpalaCNN


class ActionMaskedModule(ZooModule):
    """`zoo_masked` as an RLModule."""

    network_class = ActionMasked


class GatedModule(ZooModule):
    """`zoo_gated` as an RLModule."""

    network_class = Gated


class PlainCNNModule(ZooModule):
    """`zoo_cnn` as an RLModule."""

    network_class = PlainCNN


class SimBaModule(ZooModule):
    """`zoo_simba` as an RLModule."""

    network_class = SimBa


class SeparateGRUModule(ZooModule):
    """`zoo_gru` as an RLModule."""

    network_class = SeparateGRU


class AttentionMemoryModule(ZooModule):
    """`zoo_attention` as an RLModule."""

    network_class = AttentionMemory


class SetNetModule(ZooModule):
    """`zoo_set` as an RLModule."""

    network_class = SetNet


class GraphNetModule(ZooModule):
    """`zoo_graph` as an RLModule."""

    network_class = GraphNet


class BoardNetModule(ZooModule):
    """`zoo_board` as an RLModule."""

    network_class = BoardNet


class AutoNetModule(ZooModule):
    """`zoo_auto` as an RLModule."""

    network_class = AutoNet


def module_class_for(network_class: type[Network]) -> type[ZooModule]:
    return class_for(ZooModule, network_class, globals())


@errors_only("ray")  # It logs a deprecation of its own making whenever a module is built.
def build_module(
    network_class: type[Network], observation_space: Space, action_space: Space, options: Any
) -> ZooModule:
    return module_class_for(network_class)(
        observation_space=observation_space,
        action_space=action_space,
        model_config={ZOO_OPTIONS: options} | stored_spec(network_class),
    )
