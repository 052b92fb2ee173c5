"""The pieces that several models share, for your own networks too. No Ray."""

from ..spaces.images import Layouts
from .dense import (
    MLP,
    Activation,
    Dense,
    DenseLayers,
    FreeLogStdHead,
    NormedLayers,
    activation_class,
)
from .encoders import Embedding, Flat, Series
from .graphs import Edges, find_graphs, read_graph
from .grid import Grid
from .inputs import as_frames, join
from .pretrained import Pretrained
from .recurrent import GRU, LSTM
from .slots import Slot
from .text import Text
from .tokens import TokenEncoder, TokenTower, gather
from .tower import ByEntry, Tower

__all__ = [
    "GRU",
    "LSTM",
    "MLP",
    "Activation",
    "ByEntry",
    "Dense",
    "DenseLayers",
    "Edges",
    "Embedding",
    "Flat",
    "FreeLogStdHead",
    "Grid",
    "Layouts",
    "NormedLayers",
    "Pretrained",
    "Series",
    "Slot",
    "Text",
    "TokenEncoder",
    "TokenTower",
    "Tower",
    "activation_class",
    "as_frames",
    "find_graphs",
    "gather",
    "join",
    "read_graph",
]
