"""The losses and metrics that a network adds to its algorithm's."""

from typing import Any, NamedTuple

import torch
import tree
from torch import Tensor

from ..layers.tower import Features, vector_of
from .network import Network, Steps


class Extras(NamedTuple):
    loss: Tensor
    """The sum of the extra losses."""
    means: dict[str, dict[str, Tensor]]
    """Under "extra_losses" and "extra_metrics", by name. They have no gradient."""


def has_extras(network_class: type[Network]) -> bool:
    return (
        network_class.extra_losses is not Network.extra_losses
        or network_class.extra_metrics is not Network.extra_metrics
    )


def extras_of(
    network: Network,
    features: Tensor | Features,
    x: dict[str, Tensor],
    actions: Any,
    rewards: Tensor,
    counts: Tensor,
) -> Extras:
    """Compute them on the steps that `counts` flags, which has the leading axes of the rest."""
    loss = rewards.new_zeros((), dtype=torch.float32)
    places = counts.nonzero(as_tuple=True)
    if not len(places[0]):
        return Extras(loss, {})
    columns = vector_of(features), x, actions, rewards.float()
    steps = Steps(*tree.map_structure(lambda values: values[places], columns))
    losses = _means(network, "extra_losses", steps)
    with torch.no_grad():
        metrics = _means(network, "extra_metrics", steps)
    means = {"extra_losses": {name: x.detach() for name, x in losses.items()}}
    means["extra_metrics"] = metrics
    return Extras(
        sum(losses.values(), loss), {key: values for key, values in means.items() if values}
    )


def _means(network: Network, method: str, steps: Steps) -> dict[str, Tensor]:
    found, shape = getattr(network, method)(steps), steps.rewards.shape
    where = f"{type(network).__name__}.{method}"
    if not isinstance(found, dict):
        raise TypeError(f"{where} must return a dict of tensors by name, not {type(found)}.")
    for name, values in found.items():
        # A column less a vector is a square matrix, whose mean would pass for a loss.
        if (given := getattr(values, "shape", type(values))) != shape:
            raise ValueError(
                f"{where} must give one value for each step, {list(shape)}, but {name!r} is "
                f"{given}. Keep the first axis, and take the mean over any other."
            )
        if torch.is_grad_enabled() and steps.features.requires_grad and not values.requires_grad:
            raise ValueError(
                f"{where} gives {name!r} with no gradient, so it would train nothing. Remove what "
                "detaches it, or return it from extra_metrics."
            )
    return {name: values.float().mean() for name, values in found.items()}
