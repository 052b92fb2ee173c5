"""Makes the batch sizes that `zoo train` or a recipe chose give way to those that a user sets."""

import math
from collections.abc import Collection
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from ..rllib.common.algorithms import algorithm_of


def fit_batch_sizes(config: AlgorithmConfig, given: Collection[str], max_seq_len: Any) -> None:
    """Change the sizes that RLlib would refuse, except for those in `given`."""
    algorithm = algorithm_of(config)
    if algorithm == "PPO":
        if "train_batch_size" in given or "train_batch_size_per_learner" in given:
            _fit_envs_to_batch(config, given)
        else:
            _fit_batch(config, given)
        if "minibatch_size" not in given:
            _fit_minibatch(config, max_seq_len)
    elif algorithm in ("DQN", "SAC") and "n_step" in given:
        longest = max(config.n_step) if isinstance(config.n_step, tuple) else config.n_step
        fragment = config.rollout_fragment_length
        if "rollout_fragment_length" not in given and fragment != "auto":
            config.rollout_fragment_length = max(fragment, longest)


def _fit_batch(config: AlgorithmConfig, given: Collection[str]) -> None:
    """Size the batch to a minibatch for each learner, and whole fragments of each environment."""
    minibatch = config.minibatch_size if "minibatch_size" in given else None
    batch = max(config.train_batch_size, (minibatch or 1) * max(config.num_learners, 1))
    if config.rollout_fragment_length != "auto":
        envs = config.num_envs_per_env_runner * max(config.num_env_runners, 1)
        steps_at_once = envs * config.rollout_fragment_length
        batch = math.ceil(batch / steps_at_once) * steps_at_once
    config.train_batch_size = batch


def _fit_envs_to_batch(config: AlgorithmConfig, given: Collection[str]) -> None:
    """Run fewer environments, if together they give more steps than the batch can hold."""
    if config.rollout_fragment_length == "auto" or "num_envs_per_env_runner" in given:
        return
    steps_per_env = config.rollout_fragment_length * max(config.num_env_runners, 1)
    fragments = math.ceil(config.total_train_batch_size / steps_per_env)
    config.num_envs_per_env_runner = math.gcd(config.num_envs_per_env_runner, fragments)


def _fit_minibatch(config: AlgorithmConfig, max_seq_len: Any) -> None:
    size = config.minibatch_size
    # The old stack needs a whole sequence in each minibatch.
    if not config.enable_rl_module_and_learner and isinstance(max_seq_len, int):
        size = max(size, max_seq_len)
    config.minibatch_size = min(size, max(config.train_batch_size_per_learner, 1))
