"""What a zoo model's RLModule shares with the one that holds a user's ModelV2."""

from collections.abc import Mapping
from typing import Any, ClassVar

from ray.rllib.core.rl_module.apis import InferenceOnlyAPI, TargetNetworkAPI, ValueFunctionAPI
from torch import nn

from ..common.restoring import require_same_layers
from ..common.versions import TorchRLModule


class BaseModule(TorchRLModule, ValueFunctionAPI, TargetNetworkAPI, InferenceOnlyAPI):
    """An RLModule of the zoo. A subclass adds `previous_columns`, `load_weights`, `set_frozen`."""

    holds_modelv2: ClassVar[bool] = False
    was_restored = False
    """Whether it has read a checkpoint since `require_restored` last looked."""

    @property
    def own_network(self) -> nn.Module:
        """The network whose layers users name."""
        raise NotImplementedError

    def set_state(self, state: Mapping[str, Any]) -> None:
        require_same_layers(self.state_dict(), state)
        super().set_state(state)

    def restore_from_path(self, *args: Any, **kwargs: Any) -> None:
        super().restore_from_path(*args, **kwargs)
        self.was_restored = True

    def get_target_network_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.own_network, self.target)]

    def get_non_inference_attributes(self) -> list[str]:
        return ["target"]


def holds_modelv2(module: Any) -> bool:
    """Return whether a module, or a class of modules, runs a user's ModelV2."""
    return getattr(module, "holds_modelv2", False)
