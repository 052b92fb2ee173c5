"""The checks of what goes into a network and comes out: finite numbers, and indices in range."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
import tree
from torch import Tensor, nn

from ..spaces.errors import ZooError
from ..spaces.gates import MEND_OBSERVATIONS
from ..spaces.parts import Part, Path, path_name
from ..spaces.ranges import flag_range
from .gates import gate_fault, hangs_on_nan, read_gate
from .layout import Layout
from .masks import read_mask
from .ranges import is_outside, range_fault

logger = logging.getLogger(__name__)

_FLOAT32_MAX = np.finfo(np.float32).max
_FEW_NUMBERS = 64
"""Up to this many, as in one step of acting, Python adds them up sooner than torch."""

BAD_REWARD = (
    "A reward is NaN or inf, and would ruin the loss. Mend the environment, or replace such "
    "rewards with gymnasium.wrappers.TransformReward."
)
DIVERGED = "The policy's output is not finite, and nor are its weights: training has diverged."
NAN_OUTPUT = (
    "The policy's output is not finite, though its weights are. Either an observation is so large "
    "that the network overflows, or a layer of your own gives NaN."
)
_HUGE_LOGITS = (
    "The logits have grown past a billion, so the policy can hardly learn. Scale the "
    "observation's large numbers with gymnasium.wrappers.TransformObservation."
)

DeferErrors = Callable[[], bool] | None
"""Says whether to record a fault and go on, instead of raising. It is asked only after a fault."""


def all_finite(tensors: Iterable[Tensor]) -> bool:
    """Return whether all numbers are finite, with one wait for a GPU. Huge ones may fail too."""
    total = None
    for tensor in tensors:
        if tensor.is_cpu and tensor.dim() == 2 and tensor.numel() <= _FEW_NUMBERS:
            if not math.isfinite(sum(map(sum, tensor.tolist()))):
                return False
        else:
            subtotal = tensor.sum(dtype=torch.float32)
            total = subtotal if total is None else total + subtotal
    return total is None or math.isfinite(total.item())


class OnceWarner:
    """Logs each warning only the first time."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def __call__(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            logger.warning(message)


def without_terminal_nan(observation: Any, warn: OnceWarner) -> Any:
    """Replace a terminal observation's NaN and inf with 0, since even 0 * NaN is NaN."""

    def clean(path: Path, values: Any) -> Any:
        array = np.asarray(values)
        if array.dtype.kind != "f" or (is_good := np.abs(array) <= _FLOAT32_MAX).all():
            return values
        warn(_harmless(path_name(path), "in a terminal observation"))
        return np.where(is_good, array, array.dtype.type(0))

    return tree.map_structure_with_path(clean, observation)


class NanCheck:
    """Checks the batches of one model. A sound batch costs one sum for each input."""

    def __init__(self, layout: Layout, network: nn.Module, warn: OnceWarner) -> None:
        self._layout, self._network, self._warn = layout, network, warn
        self.fault: str | None = None
        """The first error that was deferred."""
        ranges = [allowed for allowed in layout.ranges if allowed.suits_any_batch]
        # Acting must not depend on what only the critic reads, so training checks those.
        self._actor_ranges = [x for x in ranges if x.part.name not in layout.critic_only]
        self._critic_ranges = [x for x in ranges if x.part.name in layout.critic_only]

    def check_inputs(
        self,
        observation: Any,
        x: dict[str, Tensor],
        batch_axes: int,
        defer_errors: DeferErrors,
        returns: Sequence[Tensor] | None = None,
    ) -> dict[str, Tensor]:
        """Refuse a faulty batch, or return its encoded form `x` with zeros for any harmless NaN.

        `returns` are the rewards and what follows from them, if a loss is to read the batch.
        """
        layout = self._layout
        ranges = self._actor_ranges if returns is None else self._critic_ranges
        numbers = [x[part.name] for part in layout.float_parts]
        for allowed in ranges:
            misses = is_outside(allowed, observation, batch_axes, has_padding=True)
            numbers.append(torch.where(misses, torch.nan, 0.0))
        if all_finite(numbers if returns is None else [*numbers, *returns]):
            return x
        fault = range_fault(ranges, observation, batch_axes, has_padding=True)
        if layout.gate and not fault:
            fault = gate_fault(layout.gate, observation, batch_axes)
        if fault:
            self._refuse(fault, defer_errors)
        decides = read_gate(layout.gate, observation, batch_axes) if layout.gate else None
        return self.check_floats(x, decides, defer_errors, returns)

    def check_floats(
        self,
        x: dict[str, Tensor],
        decides: Tensor | None,
        defer_errors: DeferErrors,
        returns: Sequence[Tensor] | None,
    ) -> dict[str, Tensor]:
        """Judge the NaN and inf in encoded inputs, for `check_inputs` and TensorFlow's models."""
        x = dict(x)
        for part in self._layout.float_parts:
            values = x[part.name]
            is_bad = is_read = ~values.isfinite()
            if not is_bad.any():
                continue
            if decides is not None:
                is_read = is_bad & decides.view(*decides.shape, *[1] * len(part.shape))
            if not is_read.any():
                self._warn(_harmless(part.name, "on an idle step"))
            elif returns is None and part.name in self._layout.critic_only:
                self._warn(_harmless(part.name, "that only the critic reads"))
            else:
                self._refuse(_input_fault(part, values, is_read), defer_errors)
            x[part.name] = values.masked_fill(is_bad, 0)
        if not all(values.isfinite().all() for values in returns or ()):
            # A critic that gives NaN spoils the advantages too.
            self._refuse(DIVERGED if self._has_diverged() else BAD_REWARD, defer_errors)
        return x

    def report_logits(self, logits: Tensor, observation: Any) -> None:
        """Raise if these unusual logits hold NaN, and else warn that they are huge."""
        if self._has_diverged():
            raise ZooError(DIVERGED)
        is_nan = logits.isnan().any(dim=-1)
        if not is_nan.any():
            self._warn(_HUGE_LOGITS)
            return
        if mask := self._layout.actions.mask:  # An empty one marks a row that RLlib has made up.
            is_nan = is_nan & read_mask(mask, observation, is_nan.dim()).any(dim=-1)
        if is_nan.any():
            raise ZooError(NAN_OUTPUT)

    def faulty_rows(self, logits: Tensor, decides: Tensor | None, observation: Any) -> Tensor:
        """Return which rows hold a fault that the mask, the gate or the encoding would hide."""
        layout, is_faulty, batch_axes = self._layout, logits.isnan().any(dim=-1), logits.dim() - 1
        if layout.gate and decides is not None:
            is_faulty = (is_faulty & decides) | hangs_on_nan(layout.gate, observation, batch_axes)
        ranges = [x for x in layout.ranges if x.part.name not in layout.critic_only]
        if mask := layout.actions.mask:
            ranges += [flag_range(part) for part in mask.parts]
        for allowed in ranges:
            misses = is_outside(allowed, observation, batch_axes, has_padding=False)
            if allowed.part.raw_shape:
                misses = misses.flatten(batch_axes).any(dim=-1)
            is_faulty = is_faulty | misses
        return is_faulty

    def _refuse(self, message: str, defer_errors: DeferErrors) -> None:
        if not (defer_errors and defer_errors()):
            raise ZooError(message)
        self.fault = self.fault or message
        self._warn(message.partition(":")[0])

    def _has_diverged(self) -> bool:
        return not all(parameter.isfinite().all() for parameter in self._network.parameters())


def _harmless(name: str, where: str) -> str:
    return f"The observation entry {name!r} holds NaN or inf {where}. It is kept out of the loss."


def _input_fault(part: Part, values: Tensor, is_bad: Tensor) -> str:
    if part.is_previous:
        return BAD_REWARD
    place = is_bad.nonzero()[0].tolist()
    index = place[len(place) - len(part.shape) :]
    return (
        f"The observation entry {part.name!r} holds NaN, inf or a number too large for float32: "
        f"{values[tuple(place)].item()} at {index}. {MEND_OBSERVATIONS}"
    )
