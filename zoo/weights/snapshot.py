"""A policy as plain data, in the zoo's terms, whichever stack and model it came from."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.freezing import layer_of
from ..spaces.parts import Part, Space

Weights = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Filter:
    """A MeanStdFilter, over the flattened observation."""

    count: int
    mean: NDArray[np.float64]
    std: NDArray[np.float64]
    centres: bool
    scales: bool
    clip: float | None

    def __str__(self) -> str:
        settings = [f"clipping at {self.clip:g}" if self.clip else "no clipping"]
        if not self.centres:
            settings.append("no centring")
        if not self.scales:
            settings.append("no scaling")
        return f"a MeanStdFilter ({', '.join(settings)})"


@dataclass(frozen=True)
class Preprocessing:
    """The preprocessing and the action scaling between the environment and a model."""

    observation_space: Space
    """The environment's own, where the model's may be flattened."""
    filters: dict[Any, Filter] = field(default_factory=dict)
    """Under None, or by agent: the default stack's multi-agent filter keeps them apart."""
    normalize_actions: bool = True
    clip_actions: bool = False
    clip_rewards: bool | float = False
    other_steps: tuple[str, ...] = ()
    """The names of connectors and the like, of which we know only that they ran."""
    is_known: bool = True
    """False for a model with no algorithm or policy around it: the rest are RLlib's defaults."""
    flattens: bool = False
    frames: int = 1
    """How many observations RLlib's frame stacking joined, as the last of the steps."""
    filter_reads_float32: bool = True
    """If not, the observation still had its space's dtype by then."""
    trains_critic: bool = True
    """False under BC, say, where a zoo model has a critic all the same."""


@dataclass(frozen=True)
class Unknown:
    """Stands for an option that the source cannot give to a zoo model, so that the user must."""

    description: str
    advice: str

    def __repr__(self) -> str:
        return f"<{self.description}>"


class Named(NamedTuple):
    """A model's weights and options, under its own layer names."""

    architecture: str
    weights: Weights
    options: dict[str, Any]


@dataclass(frozen=True)
class Snapshot:
    architecture: str
    weights: Weights
    options: dict[str, Any]
    inputs: list[Part]
    """What the network read, in order."""
    action_space: Space
    preprocessing: Preprocessing
    notes: tuple[str, ...] = ()
    """How the source computes something other than what its weights give in a zoo model."""
    as_named: Named | None = None
    """Those of a torch ModelV2, or of an RLModule that is not the zoo's."""
    keeps_its_names: bool = False
    """Whether, as a target, it takes weights by those names alone."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "handling" in state:  # Its name in the Tune experiments of 0.1.0 and 0.2.0.
            vars(self)["preprocessing"] = vars(self).pop("handling")


WeightSource = Snapshot | Named
"""What a source gives. Of one from outside RLlib, only the weights are known."""


def by_layer(weights: Weights) -> dict[str, Weights]:
    layers: dict[str, Weights] = {}
    for name, array in weights.items():
        layers.setdefault(layer_of(name), {})[name.rpartition(".")[2]] = array
    return layers
