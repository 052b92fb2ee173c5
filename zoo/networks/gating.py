"""Runs the actor only on the steps that need a decision."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import torch
import tree
from torch import Tensor
from torch.compiler import is_exporting

from ..spaces.gates import Gate
from .base import Network, Pass, State
from .inputs import as_vector, encode


def read_gate(gate: Gate, observation: Any, batch_axes: int) -> Tensor:
    """Whether each step needs a decision."""
    if gate.function is None:
        values = as_vector(gate.part, encode(gate.part, observation, batch_axes))
        if gate.part.is_categorical:
            values = values @ values.new_tensor(gate.decoder())
        decides = (values[..., gate.elements] > gate.above).any(dim=-1)
    else:
        first = torch.as_tensor(tree.flatten(observation)[0])
        rows = tree.map_structure(
            lambda x: torch.as_tensor(x).flatten(0, batch_axes - 1), observation
        )
        decides = torch.as_tensor(gate.call(rows), device=first.device)
        shape = first.shape[:batch_axes]
        if not is_exporting():
            gate.require_one_flag_a_row(
                [*decides.shape], decides.dtype == torch.bool, shape.numel()
            )
        decides = decides.reshape(shape)
    return decides | gate.is_held_open


def needs_decision(gate: Gate | None, observation: Any) -> bool:
    """For one observation, as the environment gives it."""
    if gate is None:
        return True
    return bool(read_gate(gate, tree.map_structure(lambda x: np.array([x]), observation), 1))


class GatedPass(Pass):
    """Idle steps get logits of zero, and leave each tower's state as it was."""

    decides: Tensor

    def __init__(
        self, network: Network, x: dict[str, Tensor], state: State, decides: Tensor
    ) -> None:
        super().__init__(network, x, state)
        self.decides = decides

    def logits(self) -> Tensor:
        if is_exporting():  # An exported graph cannot choose its rows.
            return super().logits()
        network, decides, name = self._network, self.decides, self._tower_name("actor")
        tower, head = getattr(network, name), network.policy_head
        logits = decides.new_zeros(*decides.shape, network.num_outputs, dtype=torch.float32)
        if not decides.any():
            return tie(logits, chain(tower.parameters(), head.parameters()))
        if name in self._features or name in network.recurrent_towers:
            features = self.features("actor")[decides]
        else:
            features = tower(self._rows_for(name, decides))
        return logits.index_put((decides,), head(features).float().flatten(0, -2))

    def _rows_for(self, name: str, chosen: Any) -> dict[str, Tensor]:
        """With a time axis of one step, if the network has memory."""
        x = {key: tensor[chosen] for key, tensor in self._inputs_for(name).items()}
        return (
            {key: tensor[:, None] for key, tensor in x.items()} if self._network.is_recurrent else x
        )

    def _run_recurrent(self, name: str) -> tuple[Tensor, dict[str, Tensor]]:
        if not is_exporting() and self.decides.all():
            return super()._run_recurrent(name)
        tower, state, steps = getattr(self._network, name), self._state[name], []
        for time, decides in enumerate(self.decides.unbind(1)):
            # The critic values an idle step too, but forgets it.
            if name != "actor" or is_exporting():
                features, stepped = tower(self._rows_for(name, (slice(None), time)), state)
                state = {key: _where(decides, stepped[key], x) for key, x in state.items()}
            else:
                features = torch.zeros(
                    len(decides), 1, self._network.policy_head.in_features, device=decides.device
                )
                if decides.any():
                    own = {key: x[decides] for key, x in state.items()}
                    found, stepped = tower(self._rows_for(name, (decides, time)), own)
                    features = features.index_put((decides,), found.float())
                    state = {key: x.index_put((decides,), stepped[key]) for key, x in state.items()}
            steps.append(features)
        return torch.cat(steps, dim=1), state


def tie(tensor: Tensor, unused: Iterable[Tensor]) -> Tensor:
    """The same tensor, with a gradient of zero for what it does not depend on.

    With several learners, DDP waits for every parameter's gradient.
    """
    links = [x.flatten()[:0] for x in unused if x.requires_grad] if torch.is_grad_enabled() else []
    return torch.cat([tensor.flatten(), *links]).view_as(tensor) if links else tensor


def _where(decides: Tensor, new: Tensor, old: Tensor) -> Tensor:
    return torch.where(decides.view(-1, *[1] * (old.dim() - 1)), new, old)
