"""MiniGrid's Fetch: a sentence says which of two objects to pick up, and the other one pays 0."""

import gymnasium
from gymnasium.wrappers import FilterObservation
from minigrid.core.actions import Actions
from minigrid.core.constants import OBJECT_TO_IDX

from zoo.wrappers import Pad

ENV = "minigrid:MiniGrid-Fetch-5x5-N2-v0"
_OBJECTS = OBJECT_TO_IDX["key"], OBJECT_TO_IDX["ball"]


def fetch() -> gymnasium.Env:
    return Pad(gymnasium.make(ENV), words=8)


def without_text() -> gymnasium.Env:
    return FilterObservation(gymnasium.make(ENV), ["direction", "image"])


def first_object(observation, env):
    """Wander, and pick up the first object in the way, whatever the sentence says."""
    if observation["image"][3, 5, 0] in _OBJECTS:
        return Actions.pickup
    return env.np_random.choice([Actions.left, Actions.right, Actions.forward])
