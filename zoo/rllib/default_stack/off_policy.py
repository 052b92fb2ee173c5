"""What DQN and SAC both need of a module."""

from collections.abc import Mapping
from typing import Any, ClassVar

from gymnasium.spaces import Discrete
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import QNetAPI

from ...spaces.actions import ActionLayout
from ..common.adapter import returns_in
from ..common.versions import require_unconfigured_off_policy

Batch = Mapping[str, Any]


class OffPolicy(QNetAPI):
    """The base of DQN's and SAC's parts, which come before a `ZooModule` among the bases."""

    algorithm: ClassVar[str]
    action_kinds: ClassVar[str]
    """The action spaces that it `serves`, in words."""
    transfer_note: ClassVar[str]

    @staticmethod
    def serves(actions: ActionLayout) -> bool:
        """Return whether the algorithm can act in this space."""
        raise NotImplementedError

    def setup(self) -> None:
        if not self.serves(ActionLayout(self.action_space)):
            raise ValueError(
                f"{self.algorithm} needs {self.action_kinds}, not {self.action_space}. PPO, APPO "
                "and IMPALA take any actions, and SAC a bounded Box."
            )
        super().setup()

    def _require_trainable(self, batch: Batch) -> None:
        if not self._spec.is_configured:
            require_unconfigured_off_policy(self.algorithm)
            if needs_indices(self.zoo_policy.actions):
                raise ValueError(
                    f"{self.algorithm} needs the zoo's learner for the actions "
                    f"{self.action_space}. Set the model with zoo.configure(config, name)."
                )
        policy = self.zoo_policy
        for column in (Columns.OBS, Columns.NEXT_OBS):
            policy.require_trainable(batch[column], batch, policy.batch_axes, returns_in(batch))


def needs_indices(actions: ActionLayout) -> bool:
    """Return whether a discrete action is anything but its own index among the Q values."""
    is_index = isinstance(actions.space, Discrete) and not actions.space.start
    return not (is_index or actions.gaussians)
