"""How RLlib feeds each kind of model."""

from typing import Any

import torch
from ray.rllib.core.rl_module import RLModule
from ray.rllib.utils.spaces.space_utils import get_original_space

from ...spaces.parts import Space
from ..subjects import Subject
from .modelv2 import ModelV2Subject
from .rlmodule import ModuleSubject, target_modules
from .tensorflow import TFSubject

__all__ = ["ModelV2Subject", "ModuleSubject", "TFSubject", "subject_for", "target_modules"]


def subject_for(model: Any, mask_key: str | None = None, space: Space | None = None) -> Subject:
    if isinstance(model, RLModule):
        return ModuleSubject(model, model.observation_space if space is None else space, mask_key)
    kind = ModelV2Subject if isinstance(model, torch.nn.Module) else TFSubject
    return kind(model, get_original_space(model.obs_space) if space is None else space, mask_key)
