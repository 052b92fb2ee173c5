"""A player that takes any legal action, as a baseline or an opponent."""

import copy
from typing import Any

import torch

from ..core.actions import Actions
from ..core.options import Options
from ..spaces.actions import ActionLayout
from ..spaces.masks import find_dependences, mask_entries
from ..spaces.padding import needs_padding
from ..spaces.parts import Space, nest, walk
from .agent import Agent
from .batches import Reader, as_tensors


class RandomPlayer:
    def __init__(self, observations: Space, actions: Space, like: Agent | None = None) -> None:
        """An agent knows more of what is legal: its mask_key, its padding, and the absent rows."""
        self.observation_space = like.observation_space if like else observations
        self.action_space = copy.deepcopy(actions)
        self._read = like._read if like else Reader(observations)
        self._wiring = like._actor.wiring if like else None
        self._actions = (
            self._wiring.actions if self._wiring else _masked(self.observation_space, actions)
        )

    def reset(self) -> None:
        self.action_space.seed(int(torch.randint(2**31, ())))

    def act(self, observation: Any, **_: Any) -> Any:
        anything, actions, wiring = self.action_space.sample(), self._actions, self._wiring
        if not (actions and (actions.mask or (wiring and wiring.flagged_choices))):
            return anything
        batch = as_tensors(self.observation_space, self._read(observation)[0])
        present = wiring.present_actions(wiring.encode([], batch, {}, 1)) if wiring else {}
        even = actions.constrained(
            torch.zeros(1, actions.num_outputs), batch, present, lambda: None
        )
        drawn = actions.distribution(even).sample()
        values = (
            part.pick(drawn).numpy().astype(part.space.dtype)[0]
            if part.is_categorical
            else part.pick(anything)
            for part in actions.parts
        )
        return nest(self.action_space, values)


def _masked(observations: Space, actions: Space) -> Actions | None:
    """The actions as the mask alone describes them, if there is one."""
    masks = mask_entries(observations, None)
    if not masks:
        return None
    if any(needs_padding(space) for _, space in walk(observations)):
        raise ValueError(
            "Random play reads a mask only in an observation of a fixed size, and this one has a "
            "list or a graph. Wrap the environment in zoo.wrappers.Pad."
        )
    depends_on = find_dependences(masks[min(masks, key=len)], ActionLayout(actions))
    return Actions.of_model(actions, observations, Options(depends_on=depends_on))
