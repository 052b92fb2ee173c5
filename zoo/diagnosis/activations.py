"""Measures what goes through each layer of any torch model."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import tree
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_CONVOLUTIONS = nn.Conv1d, nn.Conv2d, nn.Conv3d
_MEASURED = nn.Linear, nn.RNNBase, nn.RNNCellBase, nn.Embedding, *_CONVOLUTIONS
_ACTIVATIONS = {"relu", "tanh", "sigmoid", "leaky_relu", "elu", "selu", "gelu", "silu", "mish"}
_AT_ONCE = 64
_FLAT_BEYOND = {"tanh": 0.99, "sigmoid": 0.495}
"""How far from its middle an output lies where the slope is 2% of the steepest."""


class Moments:
    """Running statistics of each unit of a tensor."""

    def __init__(self) -> None:
        self.rows = 0
        self._pending: list[Tensor] = []
        self._totals: Any = None

    def add(self, values: Tensor, axis: int = -1) -> None:
        """Take in a tensor whose units lie along this axis."""
        rows = (values if axis == -1 else values.movedim(axis, -1)).flatten(0, -2).clone()
        self.rows += len(rows)
        self._pending.append(rows)
        if len(self._pending) == _AT_ONCE:
            self._gathered()

    @property
    def sizes(self) -> Tensor:
        """Each unit's root mean square."""
        return (self._gathered()[0] / self.rows).sqrt()

    @property
    def size(self) -> float:
        return float(self.sizes.square().mean().sqrt())

    @property
    def peaks(self) -> Tensor:
        """Each unit's largest magnitude."""
        return self._gathered()[1]

    def _gathered(self) -> tuple[Tensor, Tensor]:
        if self._pending:
            units = len(self._totals[0]) if self._totals else self._pending[0].shape[1]
            # A layer that is used in two places may be followed by tensors of two widths.
            alike = [torch.zeros(1, units), *(x for x in self._pending if x.shape[1] == units)]
            rows, self._pending = torch.cat(alike).double(), []
            squares, peaks = self._totals or (0, rows[0])
            self._totals = squares + rows.square().sum(0), peaks.maximum(rows.abs().amax(0))
        return self._totals


@dataclass
class Layer:
    """What was measured at one layer, after its activation if it has one."""

    name: str
    activation: str | None
    units: int
    size: float
    dead: float | None = None
    """The share of ReLU units that never fired."""
    saturated: float | None = None
    """The share of a tanh's or a sigmoid's outputs that lay where it is flat."""
    gradient: float | None = None
    """The root mean square of its weights' gradients, in a live algorithm's last update."""


class Activations(TorchFunctionMode):
    """Watches a model's layers, and the activation that follows each.

    Hooks alone would miss an activation that is called as a function.
    """

    def __init__(self) -> None:
        super().__init__()
        self.first_inputs: dict[str, Moments] = {}
        """The input of the first layer that runs, by that layer's name."""
        self._outputs: dict[str, Moments] = {}
        self._activated: dict[str, tuple[str, Moments, Moments]] = {}
        self._latest: tuple[str, Tensor, int] | None = None
        self._depth = 0

    @contextmanager
    def hooked_into(self, model: nn.Module) -> Iterator[None]:
        """Hook the model's layers. Enter this object itself around each pass."""
        with ExitStack() as hooks:
            for name, layer in model.named_modules():
                if isinstance(layer, _MEASURED):
                    hooks.enter_context(layer.register_forward_hook(partial(self._after, name)))
                elif name:
                    hooks.enter_context(layer.register_forward_pre_hook(self._enter))
                    hooks.enter_context(layer.register_forward_hook(self._leave))
            yield

    def layers(self) -> list[Layer]:
        layers = []
        for name, outputs in self._outputs.items():
            kind, moments, flat = self._activated.get(name, (None, outputs, None))
            if moments.rows:
                layers.append(Layer(name, kind, len(moments.peaks), moments.size))
                if kind == "relu":
                    layers[-1].dead = float((moments.peaks == 0).double().mean())
                elif flat and flat.rows:
                    layers[-1].saturated = flat.size**2
        return layers

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if self._latest and (kind := func.__name__.removesuffix("_")) in _ACTIVATIONS:
            name, output, axis = self._latest
            # Outside all layers, a function of something else is SAC's squashing of the action.
            if (self._depth or args[0] is output) and result.dim() == output.dim():
                self._latest = None
                _, moments, flat = self._activated.setdefault(name, (kind, Moments(), Moments()))
                moments.add(result, axis)
                if limit := _FLAT_BEYOND.get(kind):
                    flat.add((result if kind == "tanh" else result - 0.5).abs() > limit, axis)
        return result

    def _enter(self, *_: Any) -> None:
        self._depth += 1

    def _leave(self, _: nn.Module, inputs: Any, output: Any) -> None:
        """Follow the latest layer's output through a norm, say, on its way to the activation."""
        self._depth -= 1
        if self._latest and inputs and inputs[0] is self._latest[1] and isinstance(output, Tensor):
            self._latest = self._latest[0], output, self._latest[2]

    def _after(self, name: str, layer: nn.Module, inputs: Any, outputs: Any) -> None:
        output = tree.flatten(outputs)[0]
        if output.dim() < 2:
            return
        axis = 1 if isinstance(layer, _CONVOLUTIONS) else -1
        is_weighted = isinstance(layer, (nn.Linear, *_CONVOLUTIONS))
        if is_weighted and inputs and (not self._outputs or name in self.first_inputs):
            self.first_inputs.setdefault(name, Moments()).add(inputs[0], axis)
        self._outputs.setdefault(name, Moments()).add(output, axis)
        self._latest = (name, output, axis) if is_weighted else None


def gradient_sizes(model: Any) -> dict[str, float]:
    """Return the root mean square of the gradients that each layer holds, by its name."""
    sizes = {}
    for name, layer in model.named_modules() if isinstance(model, nn.Module) else []:
        if found := [x.grad.flatten() for x in layer.parameters(False) if x.grad is not None]:
            sizes[name] = float(torch.cat(found).square().mean().sqrt())
    return sizes
