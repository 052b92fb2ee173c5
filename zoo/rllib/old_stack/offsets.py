"""An old-stack checkpoint loses a MultiDiscrete's `start`, so the model keeps its own record."""

from collections.abc import Mapping
from typing import Any

from gymnasium import spaces
from ray.rllib.utils.serialization import gym_space_to_dict
from ray.rllib.utils.spaces.space_utils import get_original_space

from ...spaces.parts import Space, parts_of
from ..common.model_config import RECORDED_SPACE, ZOO_OPTIONS


def record_offsets(space: Space, model_config: dict[str, Any]) -> None:
    if _has_offsets(space):
        model_config[ZOO_OPTIONS] = {**model_config.get(ZOO_OPTIONS, {}), RECORDED_SPACE: space}


def with_offsets(model_space: Space, model_config: Mapping[str, Any]) -> Space:
    recorded = (model_config.get(ZOO_OPTIONS) or {}).get(RECORDED_SPACE)
    given = get_original_space(model_space)
    if recorded is None or _has_offsets(given):
        return model_space
    if gym_space_to_dict(recorded) != gym_space_to_dict(given):  # A config put to another use.
        return model_space
    if given is model_space:
        return recorded
    model_space.original_space = recorded  # type: ignore[attr-defined]
    return model_space


def _has_offsets(space: Space) -> bool:
    return any(
        isinstance(part.space, spaces.MultiDiscrete) and part.starts.any()
        for part in parts_of(space)
    )
