"""The previous action and reward, as inputs of a network."""

import numpy as np
from gymnasium import spaces

from .actions import ActionLayout
from .flat_actions import FlatPart
from .parts import Part, Space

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


def previous_parts(columns: dict[str, Space], actions: ActionLayout) -> list[Part]:
    """Return the columns' parts. An action's are flat, so that none is taken for an image."""
    parts = []
    if PREV_ACTIONS in columns:
        for index, (part, given) in enumerate(zip(actions.parts, actions.given_parts, strict=True)):
            path, entry = (PREV_ACTIONS, *part.path), actions.per_token.get(index)
            if part is given and entry is None:
                parts.append(Part(path, part.space, is_previous=True))
            else:
                parts.append(FlatPart(path, part.space, True, given.raw_shape, entry))
    if PREV_REWARDS in columns:
        parts.append(Part((PREV_REWARDS,), columns[PREV_REWARDS], is_previous=True))
    return parts
