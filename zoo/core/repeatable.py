"""Whether a layer gives the same outputs at all times, in training or not.

Such a layer needs no switch to evaluation mode, and once frozen need run only once a batch.
"""

from typing import Any

import torch
from torch import nn

from ..layers.dense import ACTIVATIONS

_TORCH_LAYERS = {
    nn.Linear,
    nn.Conv1d,
    nn.Conv2d,
    nn.Embedding,
    nn.LayerNorm,
    nn.MaxPool2d,
    nn.ZeroPad1d,
    nn.ModuleDict,
    nn.ModuleList,
    nn.Sequential,
    *ACTIVATIONS.values(),
}


def is_repeatable(layer: nn.Module) -> bool:
    """Return whether a layer declares that the same input always gives the same output.

    Each class says so for its own code alone: a subclass may well add noise.
    """
    return all(
        type(inner) in _TORCH_LAYERS or vars(type(inner)).get("is_repeatable") is True
        for inner in layer.modules()
    )


@torch.no_grad()
def try_layer(layer: nn.Module, name: str, *inputs: Any) -> Any:
    """Run a layer without changing it, check its claim to be repeatable, and return its output."""
    claims, random_state = is_repeatable(layer), torch.get_rng_state()
    output = layer.train(claims)(*inputs)  # Evaluation mode spares batch norm's statistics.
    layer.train()
    if claims and not torch.get_rng_state().equal(random_state):
        raise ValueError(
            f"A layer in {name} says is_repeatable = True, but draws random numbers, as dropout "
            "does. Remove that line from its class."
        )
    return output
