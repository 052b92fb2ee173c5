"""Loads and freezes an RLModule that a user wrote, from outside, so that its class stays theirs."""

from collections.abc import Collection
from typing import Any

import torch
from ray.rllib.core.rl_module.apis import TargetNetworkAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn

from ...core.freezing import frozen_with, hold_frozen_layers, require_globs, set_frozen
from ...weights.snapshot import Weights
from ..common.kinds import is_users
from .base import BaseModule

FREEZE = "zoo_freeze"
"""The key in `learner_config_dict` under which each module has its globs. Checkpoints store it."""


def is_own_module_class(cls: Any) -> bool:
    """Return whether it is a torch RLModule of the user's, and neither RLlib's nor the zoo's."""
    is_module = isinstance(cls, type) and issubclass(cls, TorchRLModule)
    return is_module and not issubclass(cls, BaseModule) and is_users(cls)


def target_pairs(module: Any) -> list[tuple[nn.Module, nn.Module]]:
    """Return each network with its target network. Only a learner's copy has those."""
    try:
        return module.get_target_network_pairs() if isinstance(module, TargetNetworkAPI) else []
    except AttributeError:
        return []


def in_target_networks(module: Any) -> set[str]:
    """Name the tensors that only follow others, and so are neither loaded nor frozen by name."""
    targets = [target for _, target in target_pairs(module)]
    prefixes = tuple(f"{name}." for name, layer in module.named_modules() if layer in targets)
    return {name for name in module.state_dict() if name.startswith(prefixes)}


def parameters_of(module: Any) -> tuple[list[str], set[str]]:
    """Name the parameters, and the frozen ones among them."""
    followers = in_target_networks(module)
    named = {name: x for name, x in module.named_parameters() if name not in followers}
    return [*named], {name for name, parameter in named.items() if not parameter.requires_grad}


def load_weights(module: Any, weights: Weights) -> None:
    """Load those of the weights that this copy has. An env runner's may lack the critic."""
    module.load_state_dict({name: torch.tensor(x) for name, x in weights.items()}, strict=False)
    for main, target in target_pairs(module):
        target.load_state_dict(main.state_dict())


def freeze_exactly(module: Any, frozen: Collection[str]) -> None:
    """Freeze these parameters, and let all others train."""
    set_frozen(module, {*frozen, *in_target_networks(module)})
    for layer in [*module.modules()][1:]:
        trains = [parameter.requires_grad for parameter in layer.parameters()]
        if trains and not any(trains) and _hold not in layer._forward_pre_hooks.values():
            layer.register_forward_pre_hook(_hold)


def _hold(layer: nn.Module, _: Any) -> None:
    """Keep a frozen layer in evaluation mode. RLlib switches the whole module at every update."""
    if layer.training:
        hold_frozen_layers(layer)


def frozen_by(module: Any, layers: Any) -> set[str]:
    """Return the parameters that are frozen once the globs of `freeze=` are."""
    names, frozen = parameters_of(module)
    require_globs(names, layers)
    return frozen_with(names, frozen, layers)


class FreezesOwnModules:
    """A learner's mixin that freezes layers before DDP fixes which gradients it exchanges."""

    config: Any
    module: Any

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        super().configure_optimizers_for_module(module_id, config)  # type: ignore[misc]
        if layers := self.config.learner_config_dict.get(FREEZE, {}).get(module_id):
            module = self.module[module_id].unwrapped()
            freeze_exactly(module, frozen_by(module, layers))
