"""What DQN and SAC both need of a module."""

from collections.abc import Mapping
from typing import Any, ClassVar

from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import QNetAPI

from ...spaces.actions import ActionLayout
from ..common.adapter import returns_in
from ..common.versions import require_unconfigured_off_policy

Batch = Mapping[str, Any]


class OffPolicy(QNetAPI):
    """The base of DQN's and SAC's parts, which come before a `ZooModule` among the bases."""

    algorithm: ClassVar[str]
    action_kinds: ClassVar[tuple[type, ...]]
    transfer_note: ClassVar[str]

    def setup(self) -> None:
        if not isinstance(self.action_space, self.action_kinds):
            ActionLayout(self.action_space)  # Refuses what no algorithm works with.
            kinds = " or a ".join(kind.__name__ for kind in self.action_kinds)
            raise ValueError(
                f"{self.algorithm} needs a {kinds} action space, not {self.action_space}. PPO, "
                "APPO and IMPALA work with that."
            )
        super().setup()

    def _require_trainable(self, batch: Batch) -> None:
        if not self._spec.is_configured:
            require_unconfigured_off_policy(self.algorithm)
        policy = self.zoo_policy
        for column in (Columns.OBS, Columns.NEXT_OBS):
            policy.require_trainable(batch[column], batch, policy.batch_axes, returns_in(batch))
