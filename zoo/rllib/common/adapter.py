"""What the adapters for RLlib's three interfaces have in common."""

from collections.abc import Callable, Collection, Iterator, Mapping
from glob import escape
from typing import Any, ClassVar, Self

import torch
from ray.rllib.core.columns import Columns
from torch import nn

from ...core.freezing import hold_frozen_layers, set_frozen
from ...core.network import Network
from ...core.policy import Policy
from ...weights.snapshot import Weights
from .made_classes import blank, by_recipe, class_factory
from .model_config import ZOO_OPTIONS


class Adapter:
    """A zoo model behind one of RLlib's interfaces. A subclass names its `network_class`."""

    network_class: ClassVar[type[Network]]
    zoo_policy: Policy
    model_config: dict[str, Any]

    def load_weights(self, weights: Weights) -> None:
        tensors = {name: torch.tensor(array) for name, array in weights.items()}
        self.zoo_policy.network.load_state_dict(tensors)

    def set_frozen(self, frozen: Collection[str]) -> None:
        """Freeze exactly these parameters."""
        network = self.zoo_policy.network
        set_frozen(network, frozen)
        network.options.freeze = sorted(map(escape, frozen))
        # The model's own checkpoint is built again from this.
        options = self.model_config.get(ZOO_OPTIONS) or {}
        self.model_config[ZOO_OPTIONS] = options | {"freeze": network.options.freeze}


class TorchAdapter(Adapter):
    """A mixin for a torch module whose layers are the network's own."""

    training: bool
    children: Callable[[], Iterator[nn.Module]]

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return blank, (by_recipe(type(self)),), self.__getstate__()

    def __copy__(self) -> Self:
        copied = blank(type(self))
        vars(copied).update(vars(self))
        return copied

    def train(self, mode: bool = True) -> Self:
        super().train(mode)  # type: ignore[misc]
        if mode:
            for layer in self.children():
                hold_frozen_layers(layer)
        return self

    def set_frozen(self, frozen: Collection[str]) -> None:
        super().set_frozen(frozen)
        self.train(self.training)


def zoo_policy_of(model: Any) -> Policy | None:
    """Return the policy inside a zoo model, or None for any other model."""
    return model.zoo_policy if isinstance(model, Adapter) else None


def returns_in(batch: Mapping[str, Any]) -> list[Any]:
    """Return the rewards and the advantages, which a bad reward in any minibatch spoils."""
    return [batch[column] for column in (Columns.REWARDS, Columns.ADVANTAGES) if column in batch]


def classes_for(base: type, networks: Mapping[str, type[Network]], module: str) -> dict[str, type]:
    """Make a subclass of `base` for each network, for the named module to hold."""
    classes = {}
    for model, network_class in networks.items():
        name, doc = _class_name(base, network_class), f"`{model}` as a {base.__name__}."
        members = {"network_class": network_class, "__module__": module, "__doc__": doc}
        classes[name] = type(name, (base,), members)
    return classes


def _class_name(base: type, network_class: type[Network]) -> str:
    return network_class.__name__ + base.__name__.removeprefix("Zoo")


def class_for(base: type, network_class: type[Network], ready_made: Mapping[str, Any]) -> Any:
    """Return the ready-made subclass of `base` that serves the network, or else make one."""
    name = _class_name(base, network_class)
    if getattr(ready_made.get(name), "network_class", None) is network_class:
        return ready_made[name]
    return _made_class(name, base, network_class)


@class_factory
def _made_class(name: str, base: type, network_class: type[Network]) -> type:
    # No module exports it, so Ray pickles it whole: an adapter, and the network's path.
    members = {"network_class": network_class, "__module__": network_class.__module__}
    return type(name, (base,), members)
