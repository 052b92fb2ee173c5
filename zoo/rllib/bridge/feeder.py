"""Feeds a ModelV2 the default stack's batches, in the form that the old stack gave them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
import tree
from ray.rllib.core.columns import Columns
from ray.rllib.policy.sample_batch import SampleBatch
from torch import Tensor

from ...acting.batches import zeros
from ...spaces.parts import Space, nest, parts_of
from ...spaces.previous import PREV_ACTIONS, PREV_REWARDS, previous_spaces
from ..default_stack.off_policy import Batch
from .distribution import as_stored
from .memory import Memory, State
from .observations import Observations

_TRIAL_ROWS = 32  # As in the old stack's own trial batch.
_FLAGS = Columns.TERMINATEDS, Columns.TRUNCATEDS, Columns.LOSS_MASK
_NUMBERS = Columns.REWARDS, Columns.ACTION_LOGP
_OF_PPO = Columns.ADVANTAGES, Columns.VALUE_TARGETS


class Pass(NamedTuple):
    inputs: Any
    logits: Tensor
    state: State


class Feeder:
    def __init__(self, model: Any, observations: Observations, num_outputs: int) -> None:
        self._observations, self._num_outputs = observations, num_outputs
        self._action_space: Space = model.action_space
        self._settings: Mapping[str, Any] = observations.settings
        self.previous_columns = previous_spaces(self._action_space)
        self.memory = Memory(model, self._inputs(self._zeros(1)))
        self.is_stateful = bool(self.memory.initial)
        read = self.try_out(model).inputs.accessed_keys
        read |= {*model.view_requirements, *(source for source, _ in self.memory.views.values())}
        self.previous_columns = {key: x for key, x in self.previous_columns.items() if key in read}

    def run(self, model: Any, batch: Batch) -> Pass:
        rows = tree.flatten(batch[Columns.OBS])[0].shape[: 1 + self.is_stateful]
        state = batch[Columns.STATE_IN] if self.is_stateful else {}
        columns = Columns.OBS, *self.previous_columns
        inputs = self._inputs({column: self._flat(batch[column]) for column in columns})
        views, after = self.memory.look_back(inputs, state)
        inputs |= views
        states, lengths = self.memory.states(state), None
        if states:
            whole = torch.full(rows[:1], rows[1], device=states[0].device)
            lengths = inputs[Columns.SEQ_LENS] = batch.get(Columns.SEQ_LENS, whole).long()
            inputs |= {f"state_in_{index}": tensor for index, tensor in enumerate(states)}
        inputs["is_training"] = True  # The old stack says so while it acts too.
        if not torch.compiler.is_exporting():  # It would fix the number of rows.
            inputs = SampleBatch(inputs)
        logits, states = model(inputs, states, lengths)
        if logits.shape[1:] != (self._num_outputs,):
            raise ValueError(
                f"The model's output has the shape {list(logits.shape)}, but {self._action_space} "
                f"needs {self._num_outputs} numbers in each row."
            )
        return Pass(inputs, logits.reshape(*rows, -1), after | self.memory.after(state, states))

    def custom_loss(self, model: Any, loss: Tensor, inputs: Any, batch: Batch) -> Tensor:
        """`inputs` are those of the pass that gave the loss."""
        for column in {*_FLAGS, *_NUMBERS, *_OF_PPO, Columns.ACTION_DIST_INPUTS} & batch.keys():
            inputs[column] = self._flat(batch[column])
        inputs[Columns.ACTIONS] = self._actions(self._flat(batch[Columns.ACTIONS]))
        inputs[Columns.NEXT_OBS] = self._observations(self._flat(batch[Columns.NEXT_OBS]))
        return torch.stack([x.sum() for x in tree.flatten(model.custom_loss([loss], inputs))]).sum()

    @torch.no_grad()
    def try_out(self, model: Any) -> Pass:
        """As on the old stack, a model may make some of its layers only now."""
        model.eval()
        with _explaining("forward"):
            run = self.run(model, self._trial_batch())
        try:
            model.value_function()
        except NotImplementedError:
            raise ValueError(
                f"{type(model).__name__} has no value_function(), which PPO, APPO and IMPALA need."
            ) from None
        model.train()
        return run

    def try_out_loss(self, model: Any, is_ppo: bool) -> None:
        batch = self._trial_batch()
        run = self.run(model, batch)
        each = torch.zeros_like(model.value_function()).reshape(run.logits.shape[:-1])
        batch |= dict.fromkeys(_NUMBERS + _OF_PPO * is_ppo, each) | dict.fromkeys(_FLAGS, each == 0)
        batch[Columns.ACTIONS] = self._timed(zeros(self._action_space, _TRIAL_ROWS))
        batch |= {Columns.NEXT_OBS: batch[Columns.OBS], Columns.ACTION_DIST_INPUTS: run.logits}
        with _explaining("custom_loss"):
            self.custom_loss(model, torch.zeros((), requires_grad=True), run.inputs, batch)

    def _flat(self, column: Any) -> Any:
        """With no time axis."""
        return tree.map_structure(lambda x: x.flatten(0, int(self.is_stateful)), column)

    def _timed(self, column: Any) -> Any:
        return tree.map_structure(lambda x: x[:, None], column) if self.is_stateful else column

    def _inputs(self, columns: Batch) -> dict[str, Any]:
        readers: dict[str, Callable[[Any], Any]] = {
            Columns.OBS: self._observations,
            PREV_ACTIONS: self._actions,
            PREV_REWARDS: Tensor.float,
        }
        return {column: readers[column](values) for column, values in columns.items()}

    def _actions(self, actions: Any) -> Any:
        parts = parts_of(self._action_space)
        typed = (p.pick(actions).long() if p.is_categorical else p.pick(actions) for p in parts)
        return as_stored(nest(self._action_space, typed), self._settings)

    def _zeros(self, rows: int) -> Batch:
        spaces = {Columns.OBS: self._observations.space, **self.previous_columns}
        columns = {column: zeros(space, rows) for column, space in spaces.items()}
        return tree.map_structure(lambda x: x.float() if x.is_floating_point() else x, columns)

    def _trial_batch(self) -> dict[str, Any]:
        state = {key: torch.stack([x] * _TRIAL_ROWS) for key, x in self.memory.initial.items()}
        return self._timed(self._zeros(_TRIAL_ROWS)) | {Columns.STATE_IN: state}


@contextmanager
def _explaining(method: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise ValueError(
            f"The model's {method}() reads {error}, which it does not get on the default stack. "
            "Put what it needs into the observation, or stay on the old stack."
        ) from error
