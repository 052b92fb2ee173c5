"""Seeded batches of steps for a pair of spaces."""

from typing import Any

import numpy as np
import torch
import tree
from gymnasium import spaces
from ray.rllib.core.columns import Columns
from ray.rllib.utils.spaces.repeated import Repeated
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space
from ray.rllib.utils.torch_utils import convert_to_torch_tensor
from torch import Tensor

from ..spaces.masks import Mask
from ..spaces.parts import Space
from ..spaces.previous import PREV_ACTIONS, PREV_REWARDS
from ..spaces.samples import draw_from

Steps = dict[str, Any]
"""RLlib's columns for observation, previous action and previous reward, as `[rows, time, ...]`."""


def sample_steps(
    observation_space: Space,
    action_space: Space,
    mask: Mask | None,
    shape: tuple[int, int],
    seed: int = 0,
) -> Steps:
    random = np.random.default_rng(seed)

    def draw(space: Space) -> Any:
        parts = get_base_struct_from_space(space)
        arrays = tree.map_structure(lambda part: draw_from(part, shape, random), parts)
        return convert_to_torch_tensor(arrays)

    steps = {
        Columns.OBS: draw(observation_space),
        PREV_ACTIONS: draw(action_space),
        PREV_REWARDS: torch.as_tensor(random.normal(size=shape), dtype=torch.float32),
    }
    if mask:
        choices = [random.random((*shape, size)) for size in mask.choice_sizes]
        legal = [(draws < 0.6) | (draws == draws.min(-1, keepdims=True)) for draws in choices]
        write_flags(mask, steps, torch.as_tensor(np.concatenate(legal, axis=-1)))
    return steps


def read_flags(mask: Mask, steps: Steps) -> Tensor:
    parts = [part.pick(steps[Columns.OBS]) for part in mask.parts]
    return torch.cat([part.reshape(*part.shape[:2], -1).float() for part in parts], dim=-1) == 1


def write_flags(mask: Mask, steps: Steps, flags: Tensor) -> None:
    pieces = torch.split(flags, [part.raw_size for part in mask.parts], dim=-1)
    for part, piece in zip(mask.parts, pieces, strict=True):
        tensor = part.pick(steps[Columns.OBS])
        tensor.copy_(piece.reshape(tensor.shape))


def select(nested: Any, index: Any) -> Any:
    """Return a copy of the same slice of every tensor."""
    return tree.map_structure(lambda x: None if x is None else x[index].clone(), nested)


def join(pieces: list[Any]) -> Any:
    """Join batches of steps along the time axis."""
    return tree.map_structure(lambda *xs: None if xs[0] is None else torch.cat(xs, 1), *pieces)


def pad(steps: Steps, time: int) -> Steps:
    """Pad the steps with zeros at the end, to this length."""

    def zeros(x: Tensor) -> Tensor:
        return x.new_zeros(len(x), time - x.shape[1], *x.shape[2:])

    return join([steps, tree.map_structure(zeros, steps)])


def fixed_size(space: Space) -> Space:
    """Replace each of RLlib's Repeated spaces by a Tuple of a length and all the items."""
    if isinstance(space, Repeated):
        length: Space = spaces.Discrete(space.max_len, start=1)
        return spaces.Tuple([length, *[fixed_size(space.child_space)] * space.max_len])
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, fixed_size(child)) for key, child in space.items()])
    return spaces.Tuple(map(fixed_size, space)) if isinstance(space, spaces.Tuple) else space


def with_lists(space: Space, value: Any) -> Any:
    """Turn one value of `fixed_size(space)` into one of the space itself."""
    if isinstance(space, Repeated):
        return [with_lists(space.child_space, item) for item in value[1 : 1 + value[0]]]
    if isinstance(space, spaces.Dict):
        return {key: with_lists(child, value[key]) for key, child in space.items()}
    return tuple(map(with_lists, space, value)) if isinstance(space, spaces.Tuple) else value


def mix(keep: Tensor, kept: Any, others: Any) -> Any:
    """Take `kept` where `keep` is true along the leading axes, and `others` elsewhere."""

    def choose(first: Tensor, second: Tensor) -> Tensor:
        where = keep.view(*keep.shape, *[1] * (first.dim() - keep.dim())).numpy()
        return torch.as_tensor(np.where(where, first.numpy(), second.numpy()))

    return tree.map_structure(choose, kept, others)
