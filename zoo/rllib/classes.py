"""The ready-made RLlib classes. Checkpoints store their import paths, so they stay here."""

from typing import TypeVar

from ..networks.base import Network
from ..networks.fc import ActionMasked, FreezableFC, Gated
from ..networks.impala import ImpalaCNN
from ..networks.lstm import SeparateLSTM
from .made_classes import remade
from .modelv2 import ZooModel
from .rlmodule import ZooModule

Adapter = TypeVar("Adapter", ZooModule, ZooModel)


@remade
def adapter_for(base: type[Adapter], network_class: type[Network]) -> type[Adapter]:
    """A class like those below, for any network."""
    # No module exports it, so Ray pickles it whole: an adapter, and the network's path.
    members = {"network_class": network_class, "__module__": network_class.__module__}
    return type(network_class.__name__ + base.__name__.removeprefix("Zoo"), (base,), members)


class FreezableFCModule(ZooModule):
    """`zoo_fc` as an RLModule."""

    network_class = FreezableFC


class FreezableFCModel(ZooModel):
    """`zoo_fc` as a torch ModelV2."""

    network_class = FreezableFC


class SeparateLSTMModule(ZooModule):
    """`zoo_lstm` as an RLModule."""

    network_class = SeparateLSTM


class SeparateLSTMModel(ZooModel):
    """`zoo_lstm` as a torch ModelV2."""

    network_class = SeparateLSTM


class ImpalaCNNModule(ZooModule):
    """`zoo_impala` as an RLModule."""

    network_class = ImpalaCNN


class ImpalaCNNModel(ZooModel):
    """`zoo_impala` as a torch ModelV2."""

    network_class = ImpalaCNN


class ActionMaskedModule(ZooModule):
    """`zoo_masked` as an RLModule."""

    network_class = ActionMasked


class ActionMaskedModel(ZooModel):
    """`zoo_masked` as a torch ModelV2."""

    network_class = ActionMasked


class GatedModule(ZooModule):
    """`zoo_gated` as an RLModule."""

    network_class = Gated


class GatedModel(ZooModel):
    """`zoo_gated` as a torch ModelV2."""

    network_class = Gated
