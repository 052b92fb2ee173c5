"""Seeds RLlib's replay buffers, and mends the uniform one's n-step returns at an episode's end."""

from typing import Any

import numpy as np
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.utils.replay_buffers import EpisodeReplayBuffer

from ..common.versions import as_plain_metrics


class UniformReplay(EpisodeReplayBuffer):
    """Gives a window that its episode cuts short the episode's end, and its true length.

    RLlib drops that end, so the last steps of each episode would bootstrap from a terminal state.
    """

    def sample(self, *args: Any, **settings: Any) -> Any:
        draws = super().sample(*args, **settings)
        if settings.get("sample_episodes") and settings["n_step"] != 1:
            first = self.episode_id_to_index[self.episodes[0].id_]
            for draw in draws:
                whole = self.episodes[self.episode_id_to_index[draw.id_] - first]
                lengths, left = draw.extra_model_outputs["n_step"].data, len(whole) - draw.t_started
                if left < lengths[-1]:
                    lengths[-1] = left
                    draw.is_terminated, draw.is_truncated = whole.is_terminated, whole.is_truncated
        return draws

    def _update_sample_metrics(self, **metrics: Any) -> None:
        super()._update_sample_metrics(**as_plain_metrics(metrics))


def mend_replay(algorithm: Algorithm) -> None:
    """Mend a built algorithm's buffer. No setting can name ours, since SAC would refuse it."""
    buffer = algorithm.local_replay_buffer
    if type(buffer) is EpisodeReplayBuffer:
        buffer.__class__ = UniformReplay
    if isinstance(buffer, EpisodeReplayBuffer):  # RLlib leaves it unseeded.
        buffer.rng = np.random.default_rng(algorithm.config.seed)
