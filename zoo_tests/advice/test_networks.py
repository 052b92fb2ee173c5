"""Advice about filters of images, attention, encoders, normalising, and memory under DQN."""

from functools import partial

from gymnasium.spaces import Dict, Discrete
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.utils.replay_buffers import EpisodeReplayBuffer, PrioritizedEpisodeReplayBuffer

from zoo_tests.cases import floats, pixels

from .following import advice, each, follow, train
from .test_models import option

MIXED = Dict({"phase": Discrete(3), "speed": floats(2)})
auto = partial(option, name="zoo_auto", observations=MIXED)


@each(
    option(
        "conv_filters",
        [[4, 8, 1, "valid"]],
        {"Make conv_filters smaller": [[4, 3, 1, "valid"]], "or remove it": ...},
        name="zoo_cnn",
        observations=pixels(6, 6, 3),
    ),
    option(
        "attention_dim",
        10,
        {"a multiple of attention_num_heads=4": 12},
        name="zoo_attention",
        attention_num_heads=4,
    ),
    option(
        "normalize_observations",
        ["phase", "speed"],
        {"take it out of the list": ["speed"]},
        observations=MIXED,
    ),
    auto("memory", None, {"set `memory`": "gru"}, lstm_use_prev_reward=True),
    auto("encoders", {"sped": "flat"}, {"Did you mean 'speed'": {"speed": "flat"}}),
    auto(
        "encoders",
        {"speed": "mlp"},
        {"Give one of flat": {"speed": "flat"}, "as its 'kind'": {"speed": {"kind": "flat"}}},
    ),
    auto(
        "encoders",
        {"speed": {"kind": "flat", "width": 4}},
        {"these options: hiddens": {"speed": {"kind": "flat", "hiddens": [4]}}},
    ),
    auto("encoders", {"speed": "cnn"}, {"another kind": {"speed": "series"}, "or none": ...}),
)
def test_options(mistake, words, fix, caplog):
    follow(mistake, words, fix, caplog)


class Prioritized(PrioritizedEpisodeReplayBuffer):
    pass


class Uniform(EpisodeReplayBuffer):
    pass


def training(**settings):
    return lambda config: config.training(**settings)


recurrent_dqn = partial(advice, train, name="zoo_gru", algorithm=DQNConfig, max_seq_len=2)


@each(
    recurrent_dqn(
        {"only with n_step=1": {"before": ...}, "Use PPO": {"before": ..., "algorithm": PPOConfig}},
        before=training(n_step=3),
    ),
    recurrent_dqn(
        {
            "extend EpisodeReplayBuffer": {
                "before": training(replay_buffer_config={"type": f"{__name__}.Uniform"})
            }
        },
        before=training(replay_buffer_config={"type": f"{__name__}.Prioritized"}),
    ),
)
def test_memory_under_dqn(mistake, words, fix, caplog, ray_cluster):
    follow(mistake, words, fix, caplog)
