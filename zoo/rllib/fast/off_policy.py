"""DQN's and SAC's learners with the fast paths."""

from typing import Any
from weakref import WeakKeyDictionary

from ray.rllib.algorithms.dqn.dqn_learner import DQNLearner
from ray.rllib.utils import metrics as keys
from torch import Tensor, nn

from ..default_stack.module import ZooModule
from . import gate
from .metrics import LatestLogger
from .optimizers import fuse_adam, step_if_finite


class QuickOffPolicyLearner:
    """A mixin that goes right in front of RLlib's own learner for DQN or SAC."""

    config: Any
    module: Any
    last_update_ts_by_mid: dict[str, int]

    def build(self) -> None:
        super().build()  # type: ignore[misc]
        self._target_pairs: WeakKeyDictionary[nn.Module, list[list[Tensor]]] = WeakKeyDictionary()
        if gate.is_on("flat replay") and not self.config.torch_compile_learner:
            self.metrics: Any = LatestLogger(self.metrics)

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        super().configure_optimizers_for_module(module_id, config)  # type: ignore[misc]
        fuse_adam(self, module_id)

    def apply_gradients(self, gradients_dict: dict[Any, Tensor]) -> None:
        if not step_if_finite(self, gradients_dict):
            super().apply_gradients(gradients_dict)  # type: ignore[misc]

    def after_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        """Move the target networks in place. RLlib builds and loads a state dict for each."""
        modules = {key: module.unwrapped() for key, module in self.module.items()}
        are_plain = all(isinstance(x, ZooModule) and x.is_repeatable for x in modules.values())
        if not (gate.is_on("target update") and are_plain):
            super().after_gradient_based_update(timesteps=timesteps)  # type: ignore[misc]
            return
        super(DQNLearner, self).after_gradient_based_update(timesteps=timesteps)  # type: ignore[misc]
        now = timesteps.get(keys.NUM_ENV_STEPS_SAMPLED_LIFETIME, 0)
        for key, module in modules.items():
            config = self.config.get_config_for_module(key)
            if now - self.last_update_ts_by_mid[key] >= config.target_network_update_freq:
                for target, main in self._pairs_of(module):
                    target.lerp_(main, config.tau)
                self.last_update_ts_by_mid[key] = now
                self.metrics.log_value((key, keys.NUM_TARGET_UPDATES), 1, reduce="lifetime_sum")
                self.metrics.log_value((key, keys.LAST_TARGET_UPDATE_TS), now, reduce="max")

    def _pairs_of(self, module: ZooModule) -> list[list[Tensor]]:
        """Return each tensor of the target network beside the one that it follows."""
        if module not in self._target_pairs:
            main, target = module.own_network.state_dict(), module.target.state_dict()
            # By address, since a layer that both towers share has two names.
            pairs = {x.data_ptr(): [x, main[k]] for k, x in target.items() if x.is_floating_point()}
            self._target_pairs[module] = [*pairs.values()]
        return self._target_pairs[module]
