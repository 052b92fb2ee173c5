"""Ready-made networks for Ray RLlib. Importing this registers their names, and starts no Ray."""

from . import testing, tf, wrappers
from .acting.agent import load
from .checks import check
from .configuration import configure
from .networks.base import Network
from .networks.fc import ActionMasked, FreezableFC, Gated
from .networks.impala import ImpalaCNN, ImpalaEncoder
from .networks.inputs import Inputs
from .networks.lstm import SeparateLSTM
from .registry import build, list_models, register, register_models
from .reuse import freeze, transfer, unfreeze
from .rllib.classes import (
    ActionMaskedModel,
    ActionMaskedModule,
    FreezableFCModel,
    FreezableFCModule,
    GatedModel,
    GatedModule,
    ImpalaCNNModel,
    ImpalaCNNModule,
    SeparateLSTMModel,
    SeparateLSTMModule,
)
from .spaces.images import Image
from .summaries import SummaryCallback, summary

__all__ = [
    "ActionMasked",
    "ActionMaskedModel",
    "ActionMaskedModule",
    "FreezableFC",
    "FreezableFCModel",
    "FreezableFCModule",
    "Gated",
    "GatedModel",
    "GatedModule",
    "Image",
    "ImpalaCNN",
    "ImpalaCNNModel",
    "ImpalaCNNModule",
    "ImpalaEncoder",
    "Inputs",
    "Network",
    "SeparateLSTM",
    "SeparateLSTMModel",
    "SeparateLSTMModule",
    "SummaryCallback",
    "build",
    "check",
    "configure",
    "freeze",
    "list_models",
    "load",
    "register",
    "register_models",
    "summary",
    "testing",
    "tf",
    "transfer",
    "unfreeze",
    "wrappers",
]

register_models()
