"""Seeded batches of steps for a pair of spaces."""

import copy
from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.core.columns import Columns
from ray.rllib.utils.spaces.space_utils import batch as stack
from ray.rllib.utils.torch_utils import convert_to_torch_tensor

from ..spaces.masks import Mask
from ..spaces.parts import Space
from ..spaces.previous import PREV_ACTIONS, PREV_REWARDS

_SEED = 0

Steps = dict[str, Any]
"""RLlib's columns for observation, previous action and previous reward, as `[rows, time, ...]`."""


def sample_steps(
    observation_space: Space,
    action_space: Space,
    mask: Mask | None,
    shape: tuple[int, int],
) -> Steps:
    def draw(space: Space) -> Any:
        space = copy.deepcopy(space)  # Sampling would move the user's own generator.
        space.seed(_SEED)
        rows = [stack([space.sample() for _ in range(shape[1])]) for _ in range(shape[0])]
        return convert_to_torch_tensor(stack(rows))

    random = np.random.default_rng(_SEED)
    observation = draw(observation_space)
    for part in mask.parts if mask else []:
        flags = part.pick(observation)
        flags.copy_(torch.as_tensor(random.random(flags.shape) < 0.6))
    return {
        Columns.OBS: observation,
        PREV_ACTIONS: draw(action_space),
        PREV_REWARDS: torch.as_tensor(random.normal(size=shape), dtype=torch.float32),
    }


def select(nested: Any, index: Any) -> Any:
    """A copy of the same slice of every tensor."""
    return tree.map_structure(lambda tensor: tensor[index].clone(), nested)
