"""The settings under which a zoo model and RLlib's own are compared.

They are no recipes: those build on `zoo.make_config`, whose critic RLlib's models cannot have.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

import zoo
from zoo.registry import lookup
from zoo.training.defaults import base_config
from zoo.training.environments import task_of
from zoo.training.rewards import scale_rewards

_BASE = {"lr": 3e-4, "num_epochs": 8, "lambda_": 0.95, "vf_loss_coeff": 0.5}
_BASE |= {"train_batch_size": 2000, "minibatch_size": 128, "vf_clip_param": float("inf")}
_OPTIONS = {"normalize_values": False}


@dataclass(frozen=True)
class Setup:
    env: str
    model: str
    steps: int
    options: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    reward_scale: float | None = None
    algo: str = "PPO"

    def but(self, **changes: Any) -> "Setup":
        """Return a copy with other fields. Options and settings are added to its own."""
        added = {x: vars(self)[x] | changes.get(x, {}) for x in ("options", "settings")}
        return replace(self, **changes | added)

    def without_model(self, seed: int) -> AlgorithmConfig:
        config = base_config(self.algo, task_of(self.env, {}), self.steps).debugging(seed=seed)
        config.train_batch_size_per_learner = None  # SAC has a default for it, which would win.
        config.update_from_dict((_BASE if self.algo == "PPO" else {}) | self.settings)
        if self.reward_scale:
            scale_rewards(config, self.reward_scale)
        return config

    def with_model(self, seed: int, weights: Any = None) -> AlgorithmConfig:
        options = _OPTIONS | self.options
        names = lookup(self.model).Options.usable(options)
        usable = {name: value for name, value in options.items() if name in names}
        return zoo.configure(self.without_model(seed), self.model, weights=weights, **usable)


def _sizes(envs: int, batch: int, minibatch: int) -> dict[str, int]:
    return {"num_envs_per_env_runner": envs, "train_batch_size": batch, "minibatch_size": minibatch}


_PPO = _sizes(16, 1024, 256) | {"use_kl_loss": False, "clip_param": 0.2, "grad_clip": 0.5}

LAVA_GAP = Setup(
    "zoo.tasks:LavaGapPixels-v0",
    "zoo_impala",
    24_000,
    settings=_PPO
    | _sizes(8, 256, 64)
    | {"lr": [[0, 3e-4], [24_000, 3e-5]], "gamma": 0.95, "num_epochs": 4, "entropy_coeff": 0.02}
    | {"use_kl_loss": True, "kl_coeff": 0.5},
)
PENDULUM = Setup(
    "Pendulum-v1",
    "zoo_fc",
    60_000,
    {"fcnet_hiddens": [64, 64], "fcnet_activation": "relu", "free_log_std": True},
    _PPO
    | _sizes(8, 1600, 200)
    | {"lr": [[0, 2e-3], [60_000, 2e-4]], "gamma": 0.92, "lambda_": 0.9}
    # The clip alone lets a narrow Gaussian jump, and a good policy then collapses.
    | {"use_kl_loss": True, "kl_coeff": 1.0, "kl_target": 0.015},
    reward_scale=0.1,
)
REACHER = Setup(
    "Reacher-v5",
    "zoo_simba",
    5000,
    settings={"actor_lr": 1e-3, "critic_lr": 1e-3, "alpha_lr": 3e-3, "gamma": 0.97, "tau": 0.02}
    | {"train_batch_size": 128, "num_steps_sampled_before_learning_starts": 400}
    | {"rollout_fragment_length": 4, "min_sample_timesteps_per_iteration": 200}
    | {"initial_alpha": 0.1, "replay_buffer_config": {"type": "EpisodeReplayBuffer"}},
    algo="SAC",
)
OVERLOADS = Setup(
    "benchmarks.learning.overloads:Overloads-v0",
    "zoo_gated",
    60_000,
    {"gate": {"above": 0.9}},
    {"num_envs_per_env_runner": 16, "gamma": 0.5, "lr": 1e-3},
)
