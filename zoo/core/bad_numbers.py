"""Keeps NaN and infinity out of a network, and says where they came from."""

import copy
import logging
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
import tree
from torch import Tensor

from ..spaces.errors import ZooError
from ..spaces.gates import Gate
from ..spaces.parts import Part, Path, path_name
from .gates import hangs_on_nan, holds_floats
from .network import Network, Pass

logger = logging.getLogger(__name__)

_FLOAT32_MAX = np.finfo(np.float32).max

BAD_REWARD = (
    "A reward is NaN or inf, and would ruin the loss. Mend the environment, or replace such "
    "rewards with gymnasium.wrappers.TransformReward."
)
DIVERGED = "The policy's output is not finite, and nor are its weights: training has diverged."
NAN_OUTPUT = (
    "The policy's output is not finite, though its weights are. Either an observation is so large "
    "that the network overflows, or a layer of your own gives NaN."
)
_ADVICE = (
    "Mend the environment, or replace such values with gymnasium.wrappers.TransformObservation."
)


def all_finite(tensors: Iterable[Tensor]) -> bool:
    """With one wait for a GPU, and no copy. It may be False for huge numbers too."""
    sums = [tensor.detach().sum(dtype=torch.float32) for tensor in tensors]
    return not sums or math.isfinite(sum(sums[1:], sums[0]).item())


class Screen:
    """Judges the bad numbers in one model's inputs. A pass without any never gets here."""

    def __init__(self, gate: Gate | None) -> None:
        self._gate = gate
        self.fault: str | None = None
        """The first error that it went on past."""
        self._said: set[str] = set()
        self._unread: dict[tuple[str, str], Tensor] = {}
        """By role and input: the places where a bad number is known to do no harm."""

    def warn_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            logger.warning(message)

    def warn_of(self, name: str, where: str) -> None:
        self.warn_once(
            f"The observation entry {name!r} holds NaN or inf {where}. It is kept out of the loss."
        )

    def terminal(self, observation: Any) -> Any:
        """With zeros for its bad numbers. Its value is multiplied by 0, but 0 * NaN is NaN."""

        def clean(path: Path, values: Any) -> Any:
            array = np.asarray(values)
            if array.dtype.kind != "f" or (is_good := np.abs(array) <= _FLOAT32_MAX).all():
                return values
            self.warn_of(path_name(path), "in a terminal observation")
            return np.where(is_good, array, array.dtype.type(0))

        return tree.map_structure_with_path(clean, observation)

    def cleaned(
        self,
        network: Network,
        x: dict[str, Tensor],
        decides: Tensor | None,
        roles: Iterable[str],
        may_go_on: Callable[[], bool] = bool,
    ) -> dict[str, Tensor]:
        """`x` with zeros for the bad numbers of idle steps. One that `roles` read is an error.

        If `may_go_on()`, that is noted instead, and becomes zero too.
        """
        x = dict(x)
        for part in network.inputs:
            is_bad = ~x[part.name].isfinite()
            if decides is not None:
                is_idle = is_bad & ~decides.view(*decides.shape, *[1] * len(part.shape))
                if is_idle.any():
                    self.warn_of(part.name, "on an idle step")
                    x[part.name], is_bad = x[part.name].masked_fill(is_idle, 0), is_bad & ~is_idle
            if not is_bad.any():
                continue
            readers = {
                role
                for role in ("actor", "critic")
                if not self._passes_over(network, role, part, x, is_bad)
            }
            if not readers:
                self.warn_of(part.name, "that the network does not compute with")
                continue
            if readers.intersection(roles):
                self.refuse(_complaint(part, x[part.name], is_bad), may_go_on)
            else:  # Sound values keep the blame off the rewards, until a learner sees this row.
                self.warn_of(part.name, "that only the critic reads")
            x[part.name] = x[part.name].masked_fill(is_bad, 0)
        return x

    def require_sure_gate(
        self, observation: Any, batch_axes: int, may_go_on: Callable[[], bool] = bool
    ) -> None:
        """Any comparison with NaN is false, so a gate that reads one would stay shut in silence."""
        if self._gate is None:
            return
        for path, values in tree.flatten_with_path(observation):
            has_nan = holds_floats(values) and torch.as_tensor(values).isnan().any()
            if has_nan and hangs_on_nan(self._gate, observation, batch_axes, path).any():
                self.refuse(gate_complaint(path), may_go_on)

    def refuse(self, message: str, may_go_on: Callable[[], bool]) -> None:
        if not may_go_on():
            raise ZooError(message)
        self.fault = self.fault or message
        self.warn_once(message.partition(":")[0])

    def _passes_over(
        self, network: Network, role: str, part: Part, x: dict[str, Tensor], is_bad: Tensor
    ) -> bool:
        """Only a trial can tell: a user's tower may leave an entry out, or mend it itself."""
        if role == "actor" and part not in network.actor_inputs:
            return True
        rows = is_bad.reshape(-1, part.size).cpu()
        known = self._unread.setdefault((role, part.name), torch.zeros(part.size, dtype=torch.bool))
        while (is_new := (rows & ~known).any(dim=1)).any():
            row = int(is_new.nonzero()[0])
            if not _stays_finite(network, role, _one_row(network, x, row, keeping=part)):
                return False
            known |= rows[row]
        return True


def gate_complaint(path: Path) -> str:
    return f"The gate reads NaN in {path_name(path)!r}. {_ADVICE}"


def _complaint(part: Part, values: Tensor, is_bad: Tensor) -> str:
    if part.is_previous:
        return BAD_REWARD
    place = is_bad.nonzero()[0].tolist()
    index = place[len(place) - len(part.shape) :]
    return (
        f"The observation entry {part.name!r} holds NaN, inf or a number too large for float32: "
        f"{values[tuple(place)].item()} at {index}. {_ADVICE}"
    )


def _one_row(network: Network, x: dict[str, Tensor], row: int, keeping: Part) -> dict[str, Tensor]:
    """A batch of it on the CPU, whose only bad numbers are those of one part."""
    leading = (1, 1) if network.is_recurrent else (1,)
    chosen = (network._critic_inputs or network.inputs).zeros(*leading)
    for part in network.inputs:
        values = x[part.name].reshape(-1, *part.shape)[row].cpu()
        chosen[part.name][:] = values if part is keeping else values.nan_to_num(0, 0, 0)
    return chosen


@torch.inference_mode(False)
@torch.enable_grad()
def _stays_finite(network: Network, role: str, x: dict[str, Tensor]) -> bool:
    """The gradients count too: tanh hides an inf from the outputs, but not from them."""
    trial = copy.deepcopy(network).cpu().float().eval().requires_grad_()
    state = tree.map_structure(partial(torch.unsqueeze, dim=0), trial.initial_state())
    features = Pass(trial, tree.map_structure(torch.clone, x), state).features(role)
    features = torch.cat([tensor.flatten() for tensor in tree.flatten(features)])
    trial.zero_grad()
    if features.requires_grad:
        features.sum().backward()  # type: ignore[no-untyped-call]
    return all_finite([features, *(p.grad for p in trial.parameters() if p.grad is not None)])
