"""Dense layers, initialised as on RLlib's old stack."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated

import torch
from pydantic import AfterValidator
from torch import Tensor, nn

from ..suggestions import suggest
from .inputs import Inputs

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


class MLP(nn.Module):
    """Flattens its inputs, then applies dense layers, each followed by the activation."""

    is_repeatable = True

    def __init__(self, inputs: Inputs, hiddens: Sequence[int], activation: str | None) -> None:
        super().__init__()
        sizes = [inputs.size, *hiddens]
        self.inputs = inputs
        self.size = sizes[-1]
        self.layers = nn.ModuleList(Dense(*pair) for pair in pairwise(sizes))
        self.activation = activation_class(activation)()

    def forward(self, x: dict[str, Tensor]) -> Tensor:
        features = self.inputs.flatten(x)
        for layer in self.layers:
            features = self.activation(layer(features))
        return features
