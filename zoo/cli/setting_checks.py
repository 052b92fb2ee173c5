"""Refuses a `--set` that RLlib would ignore, or could not train with."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any

import tree
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from ..rllib.common.algorithms import algorithm_of
from ..suggestions import suggest
from .arguments import plain, require_unambiguous
from .errors import UsageError

_DEPRECATED = -1  # RLlib's default for a setting that it no longer reads.
_RENAMED = {
    "sgd_minibatch_size": "--set minibatch_size",
    "learning_rate": "--set lr",
    "num_sgd_iter": "--set num_epochs",
    "num_workers": "--env-runners",
    "num_rollout_workers": "--env-runners",
    "num_envs_per_worker": "--set num_envs_per_env_runner",
    "evaluation_num_episodes": "--set evaluation_duration",
    "metrics_smoothing_episodes": "--set metrics_num_episodes_for_smoothing",
    "timesteps_per_iteration": "--set min_sample_timesteps_per_iteration",
    "learning_starts": "--set num_steps_sampled_before_learning_starts",
    "buffer_size": "--set replay_buffer_config={'capacity': N}",
    "target_update_frequency": "--set target_network_update_freq",
    "hiddens": "-o fcnet_hiddens",
    "q_model_config": "-o fcnet_hiddens",
    "policy_model_config": "-o fcnet_hiddens",
    "action_mask_key": "-o mask_key",
    "env": "--env",
}
# With what does the same on the other stack, if anything.
_OLD_STACK_ONLY = {
    "observation_filter": "--normalize",
    "clip_rewards": "--reward-scale",
    "lr_schedule": "--set lr=[[0,0.001],[100000,0.0001]]",
    "entropy_coeff_schedule": "--set entropy_coeff=[[0,0.01],[100000,0]]",
    "use_gae": "--set lambda_=1",
    "num_gpus": "--set num_gpus_per_learner",
    "exploration_config": "--set epsilon, or entropy_coeff",
    **dict.fromkeys(["optimizer", "opt_type", "decay", "momentum", "preprocessor_pref"], ""),
    **dict.fromkeys(["replay_proportion", "replay_buffer_num_slots", "remote_worker_envs"], ""),
    **dict.fromkeys(["minibatch_buffer_size", "num_multi_gpu_tower_stacks", "optimization"], ""),
}
_NEW_STACK_ONLY = {
    "train_batch_size_per_learner": "--set train_batch_size",
    "num_gpus_per_learner": "--set num_gpus",
    **dict.fromkeys(["num_learners", "num_cpus_per_learner", "episode_lookback_horizon"], ""),
}
_NOT_FROM_A_BUFFER = {
    "num_epochs": "--set training_intensity",
    "minibatch_size": "--set train_batch_size",
}

_CHOICES = {
    "batch_mode": ("truncate_episodes", "complete_episodes"),
    "count_steps_by": ("env_steps", "agent_steps"),
    "evaluation_duration_unit": ("episodes", "timesteps"),
    "grad_clip_by": ("global_norm", "norm", "value"),
    "observation_filter": ("NoFilter", "MeanStdFilter", "ConcurrentMeanStdFilter"),
    "opt_type": ("adam", "rmsprop"),
    "td_error_loss_fn": ("huber", "mse"),
}
_FRACTIONS = {"gamma", "lambda_", "tau", "epsilon"}
_NOT_NEGATIVE = {"lr", "actor_lr", "critic_lr", "alpha_lr", "vf_loss_coeff", "kl_coeff"}
_NOT_NEGATIVE |= {"entropy_coeff", "clip_param", "kl_target"}
_POSITIVE = {"grad_clip", "vf_clip_param", "initial_alpha"}
_COUNTS = {"num_epochs", "minibatch_size", "train_batch_size", "train_batch_size_per_learner"}
_COUNTS |= {"num_envs_per_env_runner", "rollout_fragment_length", "evaluation_duration"}
_COUNTS_FROM_0 = {"evaluation_interval", "num_env_runners", "evaluation_num_env_runners"}
_COUNTS_FROM_0 |= {"num_steps_sampled_before_learning_starts", "num_learners", "seed"}
_MAY_BE_INFINITE = {"grad_clip", "vf_clip_param", "clip_param"}
_SCHEDULED = {"lr", "actor_lr", "critic_lr", "alpha_lr", "entropy_coeff", "epsilon"}
_MAY_BE_NONE = {"grad_clip", "minibatch_size", "evaluation_interval", "seed"}
_MAY_BE_AUTO = {"rollout_fragment_length", "evaluation_duration"}
_NUMBERS = _FRACTIONS | _NOT_NEGATIVE | _POSITIVE | _COUNTS | _COUNTS_FROM_0


def checked(config: AlgorithmConfig, key: str, value: Any, option_names: Collection[str]) -> Any:
    """Check the value of a `--set`, and return it as RLlib takes it."""
    default = vars(config).get(key)
    if key in vars(config) and value == default:  # A run that ignores it still does as it says.
        return default
    _require_effect(config, key, option_names)
    if any(isinstance(x, float) and math.isnan(x) for x in tree.flatten(value)):
        raise UsageError(f"The setting {key!r} takes a number, not NaN.")
    if key in _NUMBERS:
        return _in_range(key, plain(value), default)
    if key in _CHOICES and value not in _CHOICES[key]:
        raise UsageError(
            f"The setting {key!r} cannot be {value!r}. {suggest(value, _CHOICES[key])}"
        )
    if isinstance(default, bool) and value not in (True, False):
        raise UsageError(f"The setting {key!r} takes true or false, not {value!r}.")
    if isinstance(default, Real) and isinstance(value, str) and value != "auto":
        raise UsageError(f"The setting {key!r} takes a number, not {value!r}.")
    require_unambiguous(key, value)
    return plain(value)


def _require_effect(config: AlgorithmConfig, key: str, option_names: Collection[str]) -> None:
    # A property with a setter, such as train_batch_size_per_learner, is stored as _NAME.
    is_known = key in vars(config) or f"_{key}" in vars(config)
    is_read = is_known and not _is_deprecated(vars(config).get(key)) and key not in _RENAMED
    if not is_read and key in option_names:
        raise UsageError(f"{key!r} is an option of the model, and no setting of RLlib's: use -o.")
    if not is_read and (is_known or key in _RENAMED):
        instead = f"Use {_RENAMED[key]}" if key in _RENAMED else "Leave it out"
        raise UsageError(f"The setting {key!r} would have no effect. {instead}.")
    if not is_known:
        known = [name.lstrip("_") for name, x in vars(config).items() if not _is_deprecated(x)]
        raise UsageError(f"Unknown setting {key!r}. {suggest(key, known)}")
    if key in _NOT_FROM_A_BUFFER and (algorithm := algorithm_of(config)) in ("DQN", "SAC"):
        instead = _NOT_FROM_A_BUFFER[key]
        raise UsageError(f"The setting {key!r} has no effect under {algorithm}. Use {instead}.")
    is_new = config.enable_rl_module_and_learner
    ignored, stack = (_OLD_STACK_ONLY, "old") if is_new else (_NEW_STACK_ONLY, "new")
    if key in ignored:
        instead = f"Use {ignored[key]}" if ignored[key] else "Leave it out"
        raise UsageError(f"The setting {key!r} has an effect only with --stack {stack}. {instead}.")


def _in_range(key: str, value: Any, default: Any) -> Any:
    if value is None and (key in _MAY_BE_NONE or default is None):
        return None
    if value is None and key == "vf_clip_param":  # Not every policy of RLlib's takes None.
        return math.inf
    if value == "auto" and key in _MAY_BE_AUTO:
        return value
    if key in _SCHEDULED and isinstance(value, list | tuple) and _is_schedule(value):
        return [[steps, _in_range(key, number, default)] for steps, number in value]
    if not isinstance(value, int | float):
        hint = " Write a decimal point, and no comma." * isinstance(value, tuple)
        raise UsageError(f"The setting {key!r} takes a number, not {value!r}.{hint}")
    is_whole = value % 1 == 0 and value < 2**32
    for keys, fits, wanted in [
        (_FRACTIONS, 0 <= value <= 1, "a number from 0 to 1"),
        (_NOT_NEGATIVE, value >= 0, "a number from 0 up"),
        (_POSITIVE, value > 0, "a number above 0"),
        (_COUNTS, is_whole and value >= 1, "a whole number from 1 up"),
        (_COUNTS_FROM_0, is_whole and value >= 0, "a whole number from 0 up, below 2**32"),
        (_NUMBERS - _MAY_BE_INFINITE, math.isfinite(value), "a finite number"),
    ]:
        if key in keys and not fits:
            raise UsageError(f"The setting {key!r} takes {wanted}, not {value!r}.")
    return int(value) if key in _COUNTS | _COUNTS_FROM_0 else float(value)


def _is_schedule(value: Any) -> bool:
    return all(isinstance(point, list | tuple) and len(point) == 2 for point in value)


def _is_deprecated(default: Any) -> bool:
    return isinstance(default, int) and default == _DEPRECATED
