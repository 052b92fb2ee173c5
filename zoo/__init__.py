"""Ready-made networks for Ray RLlib. Importing this registers their names, and starts no Ray."""

from .configuration import configure
from .networks.base import Network
from .networks.fc import ActionMasked, FreezableFC
from .networks.impala import ImpalaCNN, ImpalaEncoder
from .networks.inputs import Inputs
from .networks.lstm import SeparateLSTM
from .registry import build, list_models, register, register_models
from .rllib.classes import (
    ActionMaskedModel,
    ActionMaskedModule,
    FreezableFCModel,
    FreezableFCModule,
    ImpalaCNNModel,
    ImpalaCNNModule,
    SeparateLSTMModel,
    SeparateLSTMModule,
)

__all__ = [
    "ActionMasked",
    "ActionMaskedModel",
    "ActionMaskedModule",
    "FreezableFC",
    "FreezableFCModel",
    "FreezableFCModule",
    "ImpalaCNN",
    "ImpalaCNNModel",
    "ImpalaCNNModule",
    "ImpalaEncoder",
    "Inputs",
    "Network",
    "SeparateLSTM",
    "SeparateLSTMModel",
    "SeparateLSTMModule",
    "build",
    "configure",
    "list_models",
    "register",
    "register_models",
]

register_models()
