import numpy as np
import pytest
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.replay_buffers import EpisodeReplayBuffer

from zoo.rllib.default_stack.replay import UniformReplay


def draws_of(buffer_class, **end):
    """Return each step's length and end, from a buffer that has dropped an episode."""
    buffer, steps = buffer_class(capacity=5), {"actions": [0] * 4, "rewards": [1.0] * 4}
    buffer.rng = np.random.default_rng(0)
    for _ in range(2):
        episode = SingleAgentEpisode(
            observations=[*range(5)], **steps, len_lookback_buffer=0, **end
        )
        buffer.add(episode.to_numpy())
    return {
        x.get_observations(0): (x.get_extra_model_outputs("n_step", 0), x.is_done, x.is_terminated)
        for x in buffer.sample(num_items=60, n_step=3, batch_length_T=0, sample_episodes=True)
    }


@pytest.mark.parametrize("ends", [True, False])
def test_a_window_that_is_cut_short_has_its_episodes_end_and_its_own_length(ends):
    found = draws_of(UniformReplay, terminated=ends, truncated=not ends)
    assert found == {
        0: (3, False, False),
        1: (3, True, ends),
        2: (2, True, ends),
        3: (1, True, ends),
    }


def test_rllibs_own_buffer_still_loses_that_end():
    assert draws_of(EpisodeReplayBuffer, terminated=True)[3] == (3, False, False)
