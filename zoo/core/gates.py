"""Runs the actor only on the steps that need a decision."""

from functools import cached_property
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import torch
import tree
from torch import Tensor
from torch.compiler import is_exporting

from ..spaces.gates import Gate, nan_in_gate
from ..spaces.parts import Path
from .constants import constant
from .distributed import with_zero_gradients
from .encoding import is_present
from .network import ForwardPass, Network, State, read_by

STAND_INS_FOR_NAN = -1e30, 0.0, 1e30


def read_gate(gate: Gate, observation: Any, batch_axes: int) -> Tensor:
    """Return whether each step needs a decision."""
    read = _compare if gate.function is None else _ask_function
    return read(gate, observation, batch_axes) | gate.is_held_open


def _compare(gate: Gate, observation: Any, batch_axes: int) -> Tensor:
    part, values = gate.part, torch.as_tensor(gate.part.pick(observation))
    is_encoded = part.is_encoded(values.shape, batch_axes, values.is_floating_point())
    present = is_present(gate.present, observation, batch_axes) if gate.present else None
    if is_encoded and part.is_categorical:
        opens = values.bool() & constant(gate.opening_slots, values.device)
        if present is not None:
            owners = constant(part.one_hot_slots[0], values.device)
            opens = opens & present.flatten(batch_axes)[..., owners]
        return opens.any(dim=-1)
    values = values.flatten(batch_axes) if part.raw_shape else values[..., None]
    opens = _is_above(gate, values[..., gate.elements])
    if present is not None:
        opens = opens & present.flatten(batch_axes)[..., gate.elements]
    return opens.any(dim=-1)


def _is_above(gate: Gate, values: Tensor) -> Tensor:
    if gate.reads_integers and not values.is_floating_point():
        whole = values.long()
        opens = whole > gate.above_as_integer
        # The upper half of uint64 wraps around.
        return opens | (whole < 0) if values.dtype == torch.uint64 else opens
    if gate.reads_float64 and (gate.reads_integers or gate.part.space.dtype == np.float64):
        return values.double() > gate.above
    gate.require_exact_on_floats()
    return values.float() > gate.above_as_float32


def _ask_function(gate: Gate, observation: Any, batch_axes: int) -> Tensor:
    def as_rows(values: Any) -> Tensor:
        # The sampler and the learner differ in both, and must come to the same answer.
        rows = torch.as_tensor(values).flatten(0, batch_axes - 1).cpu()
        return rows.float() if rows.is_floating_point() else rows

    first = torch.as_tensor(tree.flatten(observation)[0])
    decides = torch.as_tensor(gate.call(tree.map_structure(as_rows, observation)))
    shape = first.shape[:batch_axes]
    if not is_exporting():
        gate.require_one_flag_a_row([*decides.shape], decides.dtype == torch.bool, shape.numel())
    return decides.reshape(shape).to(first.device)


def hangs_on_nan(gate: Gate, observation: Any, batch_axes: int, path: Path | None = None) -> Tensor:
    """Return whether each step's answer depends on a NaN: at this path, or else anywhere."""

    def answer(number: float) -> Tensor:
        def fill(where: Path, values: Any) -> Any:
            if path not in (None, where) or not _holds_floats(values):
                return values
            tensor = torch.as_tensor(values)
            tensor = tensor.float() if tensor.element_size() < 4 else tensor
            return tensor.masked_fill(tensor.isnan(), number)

        return read_gate(gate, tree.map_structure_with_path(fill, observation), batch_axes)

    low, zero, high = map(answer, STAND_INS_FOR_NAN)
    return (low != zero) | (zero != high)


def gate_fault(gate: Gate, observation: Any, batch_axes: int) -> str | None:
    """Describe a NaN that the gate reads. It compares as false, and so would keep the gate shut."""
    for path, values in tree.flatten_with_path(observation):
        has_nan = _holds_floats(values) and torch.as_tensor(values).isnan().any()
        if has_nan and hangs_on_nan(gate, observation, batch_axes, path).any():
            return nan_in_gate(path)
    return None


def _holds_floats(values: Any) -> bool:
    if isinstance(values, Tensor):
        return values.is_floating_point()
    return np.asarray(values).dtype.kind == "f"


def needs_decision(gate: Gate | None, observation: Any) -> bool:
    """Return whether the agent must decide on one observation, as the environment gives it."""
    if gate is None:
        return True
    return bool(read_gate(gate, tree.map_structure(lambda x: np.array([x]), observation), 1))


class GatedPass(ForwardPass):
    """A forward pass whose idle steps get logits of zero, and leave each tower's state alone."""

    decides: Tensor

    def __init__(
        self, network: Network, x: dict[str, Tensor], state: State, decides: Tensor
    ) -> None:
        super().__init__(network, x, state)
        self.decides = decides

    def logits(self) -> Tensor:
        if is_exporting():  # An exported graph cannot choose its rows.
            return super().logits()
        network, name = self._network, self._tower_name("actor")
        tower, head = getattr(network, name), network.policy_head
        logits = self.decides.new_zeros(
            *self.decides.shape, network.num_outputs, dtype=torch.float32
        )
        if not self._decision_count:
            return with_zero_gradients(logits, chain(tower.parameters(), head.parameters()))
        if name in self._features or name in network.recurrent_towers:
            features = tree.map_structure(itemgetter(self._decisions), self.features("actor"))
        else:
            features = tower(self._rows_for(name, self._decisions))
        scores = head(read_by(head, features))
        return logits.index_put(self._decisions, scores.float().flatten(0, -2))

    @cached_property
    def _decisions(self) -> tuple[Tensor, ...]:
        """The rows of the steps that decide, and with memory their times, earliest first.

        As indices, found once: the host waits for a GPU whenever booleans choose rows.
        """
        return self.decides.t().nonzero(as_tuple=True)[::-1]

    @property
    def _decision_count(self) -> int:
        return len(self._decisions[0])

    def _rows_for(self, name: str, chosen: Any) -> dict[str, Tensor]:
        """Return a tower's inputs for these rows, with a time axis of one step if it has memory."""
        x = {key: tensor[chosen] for key, tensor in self._inputs_for(name).items()}
        return (
            {key: tensor[:, None] for key, tensor in x.items()} if self._network.is_recurrent else x
        )

    def _run_recurrent(self, name: str) -> tuple[Any, dict[str, Tensor]]:
        if is_exporting():
            return self._run_every_step(name)
        if self._decision_count == self.decides.numel():
            return super()._run_recurrent(name)
        return self._run_decisions(name) if name == "actor" else self._run_every_step(name)

    def _run_every_step(self, name: str) -> tuple[Any, dict[str, Tensor]]:
        """Run a recurrent tower on all steps. It values an idle step too, but forgets it."""
        tower, state, steps = getattr(self._network, name), self._state[name], []
        for time, decides in enumerate(self.decides.unbind(1)):
            features, stepped = tower(self._rows_for(name, (slice(None), time)), state)
            state = {key: _where(decides, stepped[key], x) for key, x in state.items()}
            steps.append(features)
        return tree.map_structure(lambda *pieces: torch.cat(pieces, dim=1), *steps), state

    def _run_decisions(self, name: str) -> tuple[Any, dict[str, Tensor]]:
        tower, state, steps = getattr(self._network, name), self._state[name], []
        by_time = torch.split(self._decisions[0], self.decides.sum(dim=0).tolist())
        for time, rows in enumerate(by_time):
            if len(rows):
                rows_state = {key: x[rows] for key, x in state.items()}
                features, stepped = tower(self._rows_for(name, (rows, time)), rows_state)
                state = {key: x.index_put((rows,), stepped[key]) for key, x in state.items()}
                steps.append(features)
        steps = steps or [self.decides.new_zeros(0, 1, 0, dtype=torch.float32)]
        return tree.map_structure(self._at_decisions, *steps), state

    def _at_decisions(self, *pieces: Tensor) -> Tensor:
        found = torch.cat(pieces)[:, 0]
        zeros = found.new_zeros(*self.decides.shape, *found.shape[1:])
        return zeros.index_put(self._decisions, found)


def _where(decides: Tensor, new: Tensor, old: Tensor) -> Tensor:
    return torch.where(decides.view(-1, *[1] * (old.dim() - 1)), new, old)
