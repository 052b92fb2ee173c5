"""The previous action and reward, as inputs of a network."""

from dataclasses import replace

import numpy as np
from gymnasium import spaces

from .parts import Part, Space, parts_of

# RLlib's names for these columns of a batch.
PREV_ACTIONS = "prev_actions"
PREV_REWARDS = "prev_rewards"
# What the model reads beside the next observation: the reward before any connector changed it.
NEXT_PREV_REWARDS = "next_prev_rewards"


def previous_spaces(action_space: Space) -> dict[str, Space]:
    return {PREV_ACTIONS: action_space, PREV_REWARDS: spaces.Box(-np.inf, np.inf, ())}


def previous_columns(options: object, action_space: Space) -> dict[str, Space]:
    """Return the columns of the previous step that the options ask for, with their spaces."""
    asked = {PREV_ACTIONS: "lstm_use_prev_action", PREV_REWARDS: "lstm_use_prev_reward"}
    columns = previous_spaces(action_space).items()
    return {column: space for column, space in columns if getattr(options, asked[column], False)}


def previous_parts(columns: dict[str, Space]) -> list[Part]:
    return [replace(part, is_previous=True) for part in parts_of(spaces.Dict(columns))]
