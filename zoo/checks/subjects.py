"""One view of a model under test, whatever its interface. All tensors here are torch's."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import torch
import tree
from ray.rllib.core.columns import Columns
from ray.rllib.utils.torch_utils import convert_to_torch_tensor
from torch import Tensor

from ..spaces.actions import Actions
from ..spaces.masks import Mask, find_mask, mask_entries
from ..spaces.parts import Space
from .samples import Steps, sample_steps, select


class Outputs(NamedTuple):
    logits: Any
    """The actions themselves, from a module that gives no logits."""
    values: Any
    """None without a critic."""
    state: Any


class Subject(ABC):
    gives_logits = True
    builder: Any = None

    def __init__(self, model: Any, observation_space: Space, mask_key: str | None) -> None:
        self.model = model
        self.observation_space = observation_space
        self.notes: list[str] = []
        self.use_critic = True
        """Off once the critic has failed, so that the actor can still be checked."""
        self._mask_key = mask_key

    @cached_property
    def actions(self) -> Actions:
        return Actions(self.model.action_space)

    @cached_property
    def mask(self) -> Mask | None:
        if wiring := getattr(self.model, "wiring", None):
            return wiring.mask
        try:
            if self._mask_key or mask_entries(self.observation_space, None):
                return find_mask(self.observation_space, self._mask_key, self.actions)
        except ValueError as error:
            self.notes.append(f"The mask is not checked. {error}")
        return None

    @property
    def has_critic(self) -> bool:
        return self.use_critic

    @property
    def is_stateful(self) -> bool:
        return bool(tree.flatten(self.model.get_initial_state()))

    @property
    def has_plain_state(self) -> bool:
        """Whether each step reads just the state that the one before gave."""
        return self.is_stateful

    def hold_gate_open(self) -> None:
        """Random observations might never open it, and the actor would go unseen."""
        if gate := getattr(getattr(self.model, "wiring", None), "gate", None):
            gate.is_held_open = True

    def sample(self, rows: int, time: int, seed: int = 0) -> Steps:
        spaces = self.observation_space, self.model.action_space
        return sample_steps(*spaces, self.mask, (rows, time), seed)

    def initial_state(self, rows: int) -> Any:
        state = convert_to_torch_tensor(self.model.get_initial_state())
        return tree.map_structure(lambda tensor: torch.stack([tensor.detach()] * rows), state)

    def batch(self, steps: Steps, state: Any = None, lengths: Any = None) -> dict[str, Any]:
        """A new batch, as RLlib would make it of these steps."""
        rows, time = shape_of(steps)
        shape = self.batch_shape(rows, time)
        batch = tree.map_structure(lambda tensor: tensor.reshape(shape + tensor.shape[2:]), steps)
        if self.is_stateful:
            batch[Columns.STATE_IN] = state or self.initial_state(rows)
            batch[Columns.SEQ_LENS] = torch.tensor(lengths or [time] * rows, dtype=torch.int32)
        return select(batch, ...)

    def batch_shape(self, rows: int, time: int) -> tuple[int, ...]:
        """The leading axes of the model's inputs and outputs."""
        return (rows * time,)

    def run(
        self, steps: Steps, state: Any = None, lengths: Any = None, training: bool = False
    ) -> Outputs:
        """Logits and values as `[rows, time, n]`. Any noise is the same in each run."""
        torch.default_generator.manual_seed(0)
        logits, values, state = self.call(self.batch(steps, state, lengths), training)
        shape = (*shape_of(steps), -1)
        values = None if values is None else values.reshape(shape)
        return Outputs(logits.reshape(shape), values, state)

    @abstractmethod
    def call(self, batch: dict[str, Any], training: bool) -> Outputs:
        """The outputs, as the model gives them."""

    @abstractmethod
    def distribution(self, logits: Tensor) -> Any:
        """RLlib's action distribution, in torch."""

    @abstractmethod
    def num_outputs(self) -> int:
        """How many logits that distribution takes."""

    def other_calls(self, batch: dict[str, Any]) -> list[Outputs]:
        """The outputs of any further ways in which RLlib runs the model."""
        return []


def shape_of(steps: Steps) -> tuple[int, ...]:
    return tuple(tree.flatten(steps)[0].shape[:2])
