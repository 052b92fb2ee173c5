"""The pieces that several models share, for your own networks too. No Ray."""

from ..spaces.images import Layouts
from .dense import MLP, Activation, Dense
from .heads import FreeLogStdHead
from .inputs import join

__all__ = ["MLP", "Activation", "Dense", "FreeLogStdHead", "Layouts", "join"]
