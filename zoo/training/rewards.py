"""What `--reward-scale` adds to the learner's connectors."""

from typing import Any

import numpy as np
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns

from ..rllib.common.versions import set_learner


class ScaleRewards(ConnectorV2):
    """Multiplies the rewards in the learner's batch. The reported returns stay as they are."""

    def __init__(self, scale: float) -> None:
        super().__init__()
        self._scale = scale

    def __call__(self, *, batch: dict[str, Any], episodes: list[Any], **kwargs: Any) -> Any:
        for episode in self.single_agent_episode_iterator(episodes, agents_that_stepped_only=False):
            rewards = np.asarray(episode.get_rewards(), np.float32) * self._scale
            self.add_n_batch_items(batch, Columns.REWARDS, rewards, len(episode), episode)
        return batch


def scale_rewards(config: Any, scale: float) -> None:
    """Multiply the rewards that a config's learner gets."""
    set_learner(config, learner_connector=lambda *_: ScaleRewards(scale))
