"""Gymnasium wrappers that fit an environment to the zoo's models."""

from .mask_from_env import MaskFromEnv
from .skip_idle import SkipIdle

__all__ = ["MaskFromEnv", "SkipIdle"]
