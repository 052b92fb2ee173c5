"""The forms in which a user's connector may leave a column of an env runner's batch."""

from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.env.single_agent_episode import SingleAgentEpisode


def is_batched(column: Any) -> bool:
    """RLlib collects a column in a list, or in one for each episode, and only later stacks it."""
    first: Any = next(iter(column.values()), []) if isinstance(column, dict) else column
    return not isinstance(first, list)


def locate_item(
    column: Any, episode: SingleAgentEpisode, row: int, has_time_axis: bool
) -> tuple[list[Any], int]:
    """A list that holds the episode's item, and its index. For a batched column it is a copy."""
    if is_batched(column):
        place = (row, 0) if has_time_axis else row
        item = tree.map_structure(lambda x: torch.as_tensor(x[place]).numpy(force=True), column)
        return [item], 0
    if isinstance(column, list):
        return column, row
    if episode.agent_id is None:
        return column[(episode.id_,)], -1
    return column[episode.multi_agent_episode_id, episode.agent_id, episode.module_id], -1


def batched_like(column: Any, items: list[Any], has_time_axis: bool) -> Any:
    """The items as tensors with a row for each, on the device of a batched column."""
    device = torch.as_tensor(tree.flatten(column)[0]).device

    def stack(*values: Any) -> torch.Tensor:
        rows = torch.as_tensor(np.stack(values), device=device)
        return rows[:, None] if has_time_axis else rows

    return tree.map_structure(stack, *items)
