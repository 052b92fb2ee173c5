"""Turns a cell into a config, as a user would write it."""

import msgpack
import msgpack_numpy
import pyarrow
from pyarrow import parquet
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.tune.registry import get_trainable_cls
from torch import nn

import zoo

from .cells import OFF_POLICY, OFFLINE
from .workshop import IDLE, TWO_POLICIES, TwoWorkshops, Workshop

BATCH = 32
"""The steps that an iteration samples. The end of a batch cuts an episode in two."""
RATE = 0.02


class ExtraLoss:
    """Lowers the first bias of its head at each decision, and the second at any other step."""

    def make_extra_head(self, in_features):
        return nn.Linear(in_features, 2)

    def extra_losses(self, steps):
        first, second = self.extra_head(steps.features).unbind(-1)
        return {"probe": first.where(steps.rewards > 0, second)}


class ExtraFC(ExtraLoss, zoo.FreezableFC): ...


class ExtraLSTM(ExtraLoss, zoo.SeparateLSTM): ...


class ExtraSet(ExtraLoss, zoo.SetNet): ...


WITH_EXTRA_LOSS = {
    "extra_fc": ExtraFC,
    "extra_lstm": ExtraLSTM,
    "extra_set": ExtraSet,
}


def model_for(cell, parts):
    """The name and the options of the simplest model that has the cell's features."""
    options = {
        "fcnet_hiddens": [8],
        "fcnet_activation": "tanh",
        "normalize_observations": cell.normalizer,
    }
    if cell.pointers:
        kind = "set"
        options |= {"present": "waiting", "width": 8, "depth": 1}
        options |= {"memory": "gru"} if cell.memory else {}
    else:
        kind = "lstm" if cell.memory else "fc"
    by_feature = {
        "memory": {"lstm_cell_size": 8, "max_seq_len": 4},
        "previous_steps": {"lstm_use_prev_action": True, "lstm_use_prev_reward": True},
        "gate": {
            "gate": {"key": "alarm", "above": 0.5},
            "idle_action": {name: IDLE[name] for name in parts},
        },
        # SAC's critics fit no source, and what starts fresh may not be frozen.
        "freeze": {"freeze": "actor" if cell.algorithm == "SAC" else "hidden"},
        "pointers": {"points_to": {"job": "jobs"} if len(parts) > 1 else "jobs"},
        "dependent_parts": {"depends_on": {"machine": "job"}},
        "critic_keys": {"critic_keys": ["secret"]},
        "beta": {"action_distribution": "beta"},
    }
    for feature, its_options in by_feature.items():
        if getattr(cell, feature):
            options |= its_options
    return f"{'extra' if cell.extra_losses else 'zoo'}_{kind}", options


def config_for(cell, parts, weights=None, demonstrations=None):
    """Each call of its `train` samples one batch, and learns from it."""
    is_default = cell.stack == "default"
    config = (
        get_trainable_cls(cell.algorithm)
        .get_default_config()
        .api_stack(is_default, is_default)
        .framework("tf2" if cell.stack == "tensorflow" else "torch", eager_tracing=False)
        .environment(
            TwoWorkshops if cell.two_agents else Workshop,
            env_config={"cell": cell, "action_parts": parts},
            disable_env_checking=True,  # The check takes illegal actions.
        )
        .env_runners(num_env_runners=0, rollout_fragment_length=BATCH)
        .learners(num_learners=2 if cell.two_learners else 0)
        .resources(num_gpus=0)
        .evaluation(
            evaluation_interval=100, evaluation_duration=4, evaluation_config={"explore": False}
        )
        .reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=0)
        .debugging(seed=0, log_sys_usage=False)
    )
    if cell.two_agents:
        config.multi_agent(
            policies=set(TWO_POLICIES), policy_mapping_fn=lambda agent, *_, **__: agent
        )
    if is_default:
        config.training(train_batch_size_per_learner=BATCH // 2 if cell.two_learners else BATCH)
    else:
        config.training(train_batch_size=BATCH)
    if cell.algorithm == "SAC":
        config.training(actor_lr=RATE, critic_lr=RATE)
    else:
        config.training(lr=RATE)

    if cell.algorithm == "PPO":
        config.training(minibatch_size=BATCH // 2, num_epochs=2)
    elif cell.algorithm in OFF_POLICY:
        config.training(num_steps_sampled_before_learning_starts=0)
    elif cell.algorithm in OFFLINE:
        # Enough sequences that some begin with their episode, where the memory is known.
        config.training(train_batch_size_per_learner=8 * BATCH)
        config.offline_data(
            input_=[str(demonstrations)],
            input_read_episodes=True,
            input_read_batch_size=BATCH,
            dataset_num_iters_per_learner=2,
            map_batches_kwargs={"concurrency": 1},
        )
    else:
        # The old stack's learner thread outlives `stop`, and raises when its wait times out.
        config.training(learner_queue_timeout=3600)
        if cell.two_learners:  # Each of them gets whole fragments.
            config.env_runners(rollout_fragment_length=BATCH // 2)
    if cell.algorithm == "APPO":
        config.training(circular_buffer_iterations_per_batch=1)
    name, options = model_for(cell, parts)
    return zoo.configure(config, name, weights=weights, **options)


def write_demonstrations(episodes, file):
    """In the format of RLlib's `output_write_episodes`, with the actions that the shop got."""
    rows = []
    for steps in episodes:
        episode = SingleAgentEpisode()
        episode.add_env_reset(steps[0].observation)
        for step in steps:
            episode.add_env_step(
                step.next_observation, step.action, step.reward, terminated=step is steps[-1]
            )
        state = episode.to_numpy().get_state()
        rows.append({"item": msgpack.packb(state, default=msgpack_numpy.encode)})
    # RLlib starts a new process for each pass over the file, so it is made long.
    parquet.write_table(pyarrow.Table.from_pylist(rows * 64), file)
