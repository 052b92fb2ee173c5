"""Keeps RLlib's restore() from loading another model's checkpoint in silence."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
from torch.optim import Optimizer

from ...core.value_normalizer import VALUE_NORMALIZER

_OPTIONAL = "target.", f"{VALUE_NORMALIZER}."
_ADVICE = (
    "restore() and set_state() resume the same model. To start from another model's weights, "
    "such as stock RLlib's, use zoo.configure(config, name, weights=checkpoint), or zoo.transfer."
)


def refuse(reason: str) -> NoReturn:
    """Raise the error for a checkpoint that does not fit, with the ways on."""
    raise ValueError(f"The checkpoint does not fit this zoo model: {reason}. {_ADVICE}")


def require_same_layers(model: Mapping[str, Any], state: Mapping[str, Any]) -> None:
    """Refuse a state with other layers than the model's. Either may lack the optional ones."""
    ours, theirs = (
        {name: list(np.shape(x)) for name, x in tensors.items() if not name.startswith(_OPTIONAL)}
        for tensors in (model, state)
    )
    for name in ours | theirs:
        if ours.get(name) != theirs.get(name):
            refuse(
                f"{name} is {ours.get(name, 'absent')} in the model, and "
                f"{theirs.get(name, 'absent')} in the checkpoint"
            )


def require_same_parameters(optimizer: Optimizer, state: dict[str, Any]) -> None:
    """Refuse an optimizer's state for other layers. The old stack restores it before the model."""
    ours = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    count = sum(len(group["params"]) for group in state["param_groups"])
    shapes_fit = count == len(ours) and all(
        np.shape(moment) in ((), ours[index].shape)
        for index, moments in state["state"].items()
        for moment in moments.values()
    )
    if not shapes_fit:
        refuse("its optimizer was for other layers")
