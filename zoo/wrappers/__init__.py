"""Wrappers that fit an environment to the zoo's models."""

from .central_state import CentralState
from .mask_from_env import MaskFromEnv
from .pad import Pad
from .skip_idle import SkipIdle

__all__ = ["CentralState", "MaskFromEnv", "Pad", "SkipIdle"]
