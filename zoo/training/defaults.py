"""The settings of `zoo.make_config`. docs/training.md explains them."""

import math
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from ..rllib.common.algorithms import ALGORITHMS
from ..rllib.default_stack.advantages import ADVANTAGES_EVERY
from ..spaces.flat_actions import is_continuous
from ..spaces.parts import parts_of
from ..wrappers.needed import has_mask
from .environments import Task

SHARED_POLICY = "shared"
_FEWEST_STEPS = 8  # The advantages of a step or two cannot be standardised.
_STEPS_AN_ITERATION = 2000

# RLlib drops whatever a slow environment gives after these timeouts. Not all of them take None.
_TWO_WEEKS = 14 * 24 * 3600.0
_TIMEOUTS = (
    "sample_timeout_s",
    "evaluation_sample_timeout_s",
    "metrics_episode_collection_timeout_s",
    "sync_filters_on_rollout_workers_timeout_s",
    "learner_queue_timeout",
)


def base_config(algorithm: str, task: Task, steps: int) -> AlgorithmConfig:
    """Return a config that runs the task in one process, with RLlib's own settings for learning."""
    config = (
        ALGORITHMS[algorithm]()
        # RLlib's check of an environment takes actions that a mask forbids.
        .environment(disable_env_checking=has_mask(task.observation_space))
        .env_runners(num_env_runners=0)
        .resources(num_gpus=0)
        # A fault in the environment should end the run with its message, not restart for ever.
        .fault_tolerance(restart_failed_env_runners=False)
    )
    task.put_into(config)
    config.update_from_dict({key: _TWO_WEEKS for key in _TIMEOUTS if key in vars(config)})
    if task.is_game:
        config.multi_agent(policies={SHARED_POLICY}, policy_mapping_fn=to_shared_policy)
    if algorithm != "PPO":
        at_once = min(max(steps, _FEWEST_STEPS), _STEPS_AN_ITERATION)
        config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=at_once)
    return config


def to_shared_policy(*_: Any, **__: Any) -> str:
    """Map every agent of a game to the one policy."""
    return SHARED_POLICY


def settings_for(
    algorithm: str, task: Task, steps: int, has_memory: bool, goes_on: bool
) -> dict[str, Any]:
    """Return the settings of RLlib's for this budget. APPO and IMPALA keep RLlib's own.

    `goes_on` says that all the layers of a trained policy are to learn further.
    """
    if algorithm == "PPO":
        batch = min(max(steps, _FEWEST_STEPS), 1024)
        return {
            # The steps that suit a fresh policy would wreck a trained one.
            "lr": [[0, 3e-4], [steps, 3e-5]] if goes_on else [[0, 2e-3], [steps, 2e-4]],
            "num_envs_per_env_runner": math.gcd(batch, 8),
            "train_batch_size": batch,
            "minibatch_size": min(batch, 256),
            "num_epochs": 8,
            # With discrete actions rewards are often rare, and a critic that has learned the one
            # lucky episode by heart would take its advantage away.
            "learner_config_dict": {ADVANTAGES_EVERY: 2 if _is_continuous(task) else 0},
            "gamma": 0.995,
            "lambda_": 0.97,
            "clip_param": 0.2,
            "use_kl_loss": False,
            "grad_clip": 0.5,
            "vf_loss_coeff": 0.5,
            "entropy_coeff": 0.0 if _is_continuous(task) else 0.005,
        }
    if algorithm not in ("DQN", "SAC"):
        return {}
    replay = {
        "replay_buffer_config": {
            "type": "EpisodeReplayBuffer",
            "capacity": 200_000,
        },
        "num_steps_sampled_before_learning_starts": min(steps // 10, 1000),
        "rollout_fragment_length": 4 if algorithm == "DQN" else 2,
        "train_batch_size_per_learner": 64,
    }
    if algorithm == "SAC":
        return replay | {"actor_lr": 1e-3, "critic_lr": 1e-3, "alpha_lr": 3e-3, "tau": 0.02}
    if has_memory:  # A row of the batch is then a whole sequence.
        replay["train_batch_size_per_learner"] = 16
    return replay | {
        "lr": [[0, 1e-3], [steps, 1e-4]],
        "epsilon": [[0, 1.0], [math.ceil(steps / 5), 0.05]],
        "n_step": 1 if has_memory else 3,
        "target_network_update_freq": 250,
        # Huber's loss takes the rare step that ends an episode for an outlier.
        "td_error_loss_fn": "mse",
    }


def _is_continuous(task: Task) -> bool:
    return all(is_continuous(part.space) for part in parts_of(task.action_space))


def move_to_old_stack(config: AlgorithmConfig) -> None:
    """Switch a config to RLlib's old stack, which has a setting of its own for a schedule."""
    config.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
    if isinstance(config.lr, list):
        config.lr_schedule, config.lr = config.lr, config.lr[0][1]
