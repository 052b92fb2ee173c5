"""The pieces that several models share, for your own networks too. No Ray."""

from ..spaces.images import Layouts
from .by_entry import ByEntry
from .dense import MLP, Activation, Dense, activation_class
from .heads import FreeLogStdHead
from .inputs import as_frames, join
from .pretrained import Pretrained
from .recurrent import GRU, LSTM

__all__ = [
    "GRU",
    "LSTM",
    "MLP",
    "Activation",
    "ByEntry",
    "Dense",
    "FreeLogStdHead",
    "Layouts",
    "Pretrained",
    "activation_class",
    "as_frames",
    "join",
]
