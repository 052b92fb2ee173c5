"""The zoo's own action distribution in the old stack's terms."""

from collections.abc import Mapping
from typing import Any, Self

from ray.rllib.models.torch.torch_action_dist import TorchDistributionWrapper
from torch import Tensor

from ...spaces.actions import ActionLayout
from ...spaces.parts import Space
from ..common.model_config import ZOO_OPTIONS, modelv2_options


class Joint(TorchDistributionWrapper):
    """The old stack's action distribution for `depends_on` and Betas, which RLlib's own lack."""

    def __init__(self, inputs: Any, model: Any) -> None:
        super().__init__(inputs, model)
        self._actions = model.zoo_policy.actions
        self._own = self._actions.distribution(self.inputs)

    @staticmethod
    def required_model_output_shape(space: Space, model_config: Mapping[str, Any]) -> int:
        depends_on = modelv2_options(model_config.get(ZOO_OPTIONS) or {}).get("depends_on")
        return ActionLayout(space, depends_on=depends_on).num_outputs

    def sample(self) -> Any:
        self.last_sample = self._own.sample()
        return self.last_sample

    def deterministic_sample(self) -> Any:
        self.last_sample = self._own.mode()
        return self.last_sample

    def logp(self, actions: Any) -> Tensor:
        return self._own.log_prob(self._actions.as_nested(actions))

    def entropy(self) -> Tensor:
        return self._own.entropy()

    def kl(self, other: Self) -> Tensor:
        return self._own.kl(other._own)
