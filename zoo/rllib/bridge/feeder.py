"""Feeds a ModelV2 the default stack's batches, in the form that the old stack gave them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
import tree
from ray.rllib.core.columns import Columns
from ray.rllib.models.modelv2 import ModelV2
from ray.rllib.policy.sample_batch import SampleBatch
from torch import Tensor

from ...acting.batches import zeros
from ...acting.trial_batches import plain_batch, random_batch
from ...spaces.parts import Space, nest, parts_of
from ...spaces.previous import PREV_ACTIONS, PREV_REWARDS, previous_spaces
from ..default_stack.off_policy import Batch
from .distribution import as_stored
from .memory import Memory, State
from .observations import Observations

MakeBatch = Callable[[Space, int], Any]

_TRIAL_ROWS = 32  # As in the old stack's own trial batch.
_TRIAL_INPUTS: dict[MakeBatch, str] = {
    random_batch: "random values from its observation space",
    plain_batch: "the values of its observation space that are nearest to zero",
    zeros: "the zeros with which RLlib pads the sequences of a model with memory",
}
_FLAGS = Columns.TERMINATEDS, Columns.TRUNCATEDS, Columns.LOSS_MASK
_NUMBERS = Columns.REWARDS, Columns.ACTION_LOGP
_OF_PPO = Columns.ADVANTAGES, Columns.VALUE_TARGETS


class Pass(NamedTuple):
    inputs: Any
    logits: Tensor
    state: State


class Feeder:
    fault_on_random_input: str | None = None
    """The error of a model that takes only some of the values that its space allows."""
    _make_trial: MakeBatch = staticmethod(random_batch)

    def __init__(self, model: Any, observations: Observations, num_outputs: int) -> None:
        self._observations, self._num_outputs = observations, num_outputs
        self._action_space: Space = model.action_space
        self._settings: Mapping[str, Any] = observations.settings
        self.previous_columns = previous_spaces(self._action_space)
        example = self._inputs(self._columns(1, plain_batch))
        self.memory = Memory(model, tree.map_structure(torch.zeros_like, example))
        self.is_stateful = bool(self.memory.initial)
        read = self._first_pass(model).inputs.accessed_keys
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
        """Add the model's `custom_loss`, given the inputs of the pass that gave the loss."""
        for column in {*_FLAGS, *_NUMBERS, *_OF_PPO, Columns.ACTION_DIST_INPUTS} & batch.keys():
            inputs[column] = self._flat(batch[column])
        inputs[Columns.ACTIONS] = self._actions(self._flat(batch[Columns.ACTIONS]))
        inputs[Columns.NEXT_OBS] = self._observations(self._flat(batch[Columns.NEXT_OBS]))
        return torch.stack([x.sum() for x in tree.flatten(model.custom_loss([loss], inputs))]).sum()

    @torch.no_grad()
    def try_out(self, model: Any, rows: int = _TRIAL_ROWS, make: MakeBatch | None = None) -> Pass:
        """Run the model and its critic on a made-up batch, and name whatever goes wrong.

        As on the old stack, a model may make some of its layers only now.
        """
        make = make or self._make_trial
        model.eval()
        with self._explaining(model, "forward", rows, make):
            run = self.run(model, self._trial_batch(rows, make))
        if type(model).value_function is ModelV2.value_function:
            raise ValueError(
                f"{type(model).__name__} has no value_function(), which PPO, APPO and IMPALA need."
            )
        with self._explaining(model, "value_function", rows, make):
            values = model.value_function()
            if values.numel() != rows:
                raise ValueError(f"It gives the shape {list(values.shape)}, not one value a row.")
        model.train()
        return run

    def try_out_padding(self, model: Any) -> None:
        """Require that a model with memory can take the zeros that pad its short sequences."""
        logits = self.try_out(model, make=zeros).logits
        if logits.isnan().any() or model.value_function().isnan().any():
            raise ValueError(
                f"{type(model).__name__} gives NaN for {_TRIAL_INPUTS[zeros]}. Guard each log, "
                "root and division with an epsilon."
            )

    def try_out_loss(self, model: Any, is_ppo: bool) -> None:
        batch = self._trial_batch(_TRIAL_ROWS, self._make_trial)
        run = self.run(model, batch)
        each = torch.zeros_like(model.value_function()).reshape(run.logits.shape[:-1])
        batch |= dict.fromkeys(_NUMBERS + _OF_PPO * is_ppo, each) | dict.fromkeys(_FLAGS, each == 0)
        batch[Columns.ACTIONS] = self._timed(self._make_trial(self._action_space, _TRIAL_ROWS))
        batch |= {Columns.NEXT_OBS: batch[Columns.OBS], Columns.ACTION_DIST_INPUTS: run.logits}
        with self._explaining(model, "custom_loss", _TRIAL_ROWS, self._make_trial):
            self.custom_loss(model, torch.zeros((), requires_grad=True), run.inputs, batch)

    def _flat(self, column: Any) -> Any:
        """Fold a column's time axis into its batch axis."""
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

    def _columns(self, rows: int, make: MakeBatch) -> Batch:
        spaces = {Columns.OBS: self._observations.space, **self.previous_columns}
        columns = {column: make(space, rows) for column, space in spaces.items()}
        return tree.map_structure(lambda x: x.float() if x.is_floating_point() else x, columns)

    def _trial_batch(self, rows: int, make: MakeBatch) -> dict[str, Any]:
        state = {key: torch.stack([x] * rows) for key, x in self.memory.initial.items()}
        return self._timed(self._columns(rows, make)) | {Columns.STATE_IN: state}

    def _first_pass(self, model: Any) -> Pass:
        """Try the model on random input from its space, or else on the plainest input.

        A space may be wider than what its environment gives, as a Box with no bounds is for an
        index. A model that relies on that runs on the old stack, whose trial batch is all zeros.
        """
        try:
            return self.try_out(model)
        except ValueError as error:
            self._make_trial = plain_batch
            try:
                run = self.try_out(model)
            except ValueError:
                raise error from error.__cause__
            self.fault_on_random_input = str(error)
            return run

    @contextmanager
    def _explaining(self, model: Any, method: str, rows: int, make: MakeBatch) -> Iterator[None]:
        try:
            yield
        except KeyError as error:
            raise ValueError(
                f"The model's {method}() reads {error}, which it does not get on the default "
                "stack. Put what it needs into the observation, or stay on the old stack."
            ) from error
        except Exception as error:
            raise ValueError(
                f"{type(model).__name__}.{method}() failed in a trial with a batch size of {rows}, "
                f"on {_TRIAL_INPUTS[make]}. {type(error).__name__}: {error}"
            ) from error
