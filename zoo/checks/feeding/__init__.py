"""How RLlib feeds each kind of model."""

from typing import Any

import torch
from ray.rllib.core.rl_module import RLModule
from ray.rllib.utils.spaces.space_utils import get_original_space

from ...spaces.parts import Space
from ..subjects import Subject
from .rlmodule import ModuleSubject


def subject_for(model: Any, mask_key: str | None = None, space: Space | None = None) -> Subject:
    if isinstance(model, RLModule):
        return ModuleSubject(model, model.observation_space if space is None else space, mask_key)
    from .modelv2 import ModelV2Subject
    from .tensorflow import TFSubject

    kind = ModelV2Subject if isinstance(model, torch.nn.Module) else TFSubject
    return kind(model, get_original_space(model.obs_space) if space is None else space, mask_key)
