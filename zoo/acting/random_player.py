"""A player that takes any legal action, as a baseline or an opponent."""

import copy
from typing import Any

import torch

from ..core.actions import Actions
from ..core.options import Options
from ..core.wiring import Wiring
from ..spaces.masks import mask_entries
from ..spaces.parts import Space, nest
from .batches import Reader, as_tensors


class RandomPlayer:
    def __init__(
        self, observation_space: Space, action_space: Space, wiring: Wiring | None = None
    ) -> None:
        """A model's `wiring` knows more of what is legal: its mask_key, and the absent rows."""
        self.observation_space, self.action_space = observation_space, copy.deepcopy(action_space)
        self._wiring, self._read = wiring, Reader(observation_space)
        self._actions = wiring.actions if wiring else None
        if not wiring and mask_entries(observation_space, None):
            self._actions = Actions.of_model(action_space, observation_space, Options())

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
