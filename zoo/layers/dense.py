"""Dense layers, initialised as on RLlib's old stack."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any

import torch
from pydantic import AfterValidator, PositiveInt
from torch import Tensor, nn

from ..suggestions import suggest
from .inputs import Inputs
from .tower import Tower

ACTIVATIONS: dict[str, type[nn.Module]] = {
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "leakyrelu": nn.LeakyReLU,
    "elu": nn.ELU,
    "selu": nn.SELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "swish": nn.SiLU,
    "mish": nn.Mish,
    "sigmoid": nn.Sigmoid,
    "softplus": nn.Softplus,
    "linear": nn.Identity,
}


def activation_class(name: str | None) -> type[nn.Module]:
    """Return the torch layer of an activation's name."""
    # RLlib takes "relu" and "ReLU" alike, and None for no activation.
    key = "linear" if name is None else name.lower().replace("_", "")
    if key not in ACTIVATIONS:
        raise ValueError(suggest(name, ACTIVATIONS))
    return ACTIVATIONS[key]


Activation = Annotated[str | None, AfterValidator(activation_class)]


class Dense(nn.Linear):
    """A linear layer with normc initialisation: each unit's weights have the length `gain`."""

    is_repeatable = True

    def __init__(self, in_features: int, out_features: int, gain: float = 1.0) -> None:
        self.gain = gain
        super().__init__(in_features, out_features)

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self.weight.normal_()
        self.weight *= self.gain / self.weight.norm(dim=1, keepdim=True)
        self.bias.zero_()

    def forward(self, features: Tensor) -> Tensor:
        # On one observation, nn.Module's search for these two takes a tenth of a whole pass.
        held: Any = self._parameters
        if "weight" in held and "bias" in held:  # Pruning and parametrisations move them.
            return nn.functional.linear(features, held["weight"], held["bias"])
        return super().forward(features)


class FreeLogStdHead(Dense):
    """A Gaussian's means from the features, then log-stds that no input affects."""

    is_repeatable = True

    def __init__(self, in_features: int, num_outputs: int, gain: float) -> None:
        super().__init__(in_features, num_outputs // 2, gain)
        self.log_std = nn.Parameter(torch.zeros(num_outputs // 2))

    def forward(self, features: Tensor) -> Tensor:
        means = super().forward(features)
        return torch.cat([means, self.log_std.expand_as(means)], dim=-1)


def output_layer(head: nn.Module) -> nn.Linear | None:
    """Return the linear layer that gives a head's outputs, or None if the head has its own code."""
    if type(head) is nn.Sequential and len(head):
        return output_layer(head[-1])
    return head if type(head) in (nn.Linear, Dense, FreeLogStdHead) else None  # type: ignore[return-value]


class DenseLayers(nn.ModuleList):
    """A trunk of dense layers, each followed by the activation. It gives `size` features."""

    is_repeatable = True

    def __init__(
        self, in_features: int, hiddens: Sequence[PositiveInt], activation: Activation
    ) -> None:
        sizes = [in_features, *hiddens]
        super().__init__(Dense(*pair) for pair in pairwise(sizes))
        self.size = sizes[-1]
        # A function, since a module would count as one more layer of the list.
        self._activate = activation_class(activation)().forward

    def __getitem__(self, index: int | slice) -> Any:
        return nn.ModuleList([*self][index]) if isinstance(index, slice) else [*self][index]

    def forward(self, features: Tensor) -> Tensor:
        for layer in self:
            features = self._activate(layer(features))
        return features


class NormedLayers(nn.Sequential):
    """A trunk of dense layers, each with a layer norm before its activation."""

    is_repeatable = True

    def __init__(
        self,
        in_features: int,
        hiddens: Sequence[PositiveInt] = (128, 128),
        activation: Activation = "relu",
    ) -> None:
        super().__init__()
        sizes = [in_features, *hiddens]
        self.size = sizes[-1]
        for before, size in pairwise(sizes):
            self.extend([Dense(before, size), nn.LayerNorm(size), activation_class(activation)()])


class MLP(Tower):
    """A tower that flattens its inputs, and passes them through dense layers."""

    is_repeatable = True

    def __init__(self, inputs: Inputs, hiddens: Sequence[int], activation: str | None) -> None:
        super().__init__(inputs)
        sizes = [inputs.size, *hiddens]
        self.size = sizes[-1]
        self.layers = nn.ModuleList(Dense(*pair) for pair in pairwise(sizes))
        self.activation = activation_class(activation)()

    def encode(self, x: dict[str, Tensor]) -> Tensor:
        # On one observation, calling a module takes longer than the activation itself.
        children: Any = self._modules
        features, activate = self.inputs.flatten(x), children["activation"].forward
        for layer in children["layers"]:
            features = activate(layer(features))
        return features
