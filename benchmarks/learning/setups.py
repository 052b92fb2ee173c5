"""The settings under which a zoo model and RLlib's own are compared.

They are no recipes: those build on `zoo.make_config`, whose critic RLlib's models cannot have.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter

import zoo
from zoo.registry import lookup
from zoo.training.defaults import base_config
from zoo.training.environments import task_of
from zoo.training.rewards import scale_rewards

_BASE = {"lr": 3e-4, "num_epochs": 8, "lambda_": 0.95, "vf_loss_coeff": 0.5}
_BASE |= {"train_batch_size": 2000, "minibatch_size": 128, "vf_clip_param": float("inf")}
_OPTIONS = {"normalize_values": False, "largest_grid": 0}


@dataclass(frozen=True)
class Setup:
    env: str
    model: str
    steps: int
    options: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    has_filter: bool = False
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
        if self.has_filter:
            config.env_runners(env_to_module_connector=lambda *_: MeanStdFilter())
        if self.reward_scale:
            scale_rewards(config, self.reward_scale)
        return config

    def with_model(self, seed: int, weights: Any = None) -> AlgorithmConfig:
        options, kind = _OPTIONS | self.options, lookup(self.model).Options
        usable = {x: options[x] for x in options.keys() & kind.types() - kind.unused(options)}
        return zoo.configure(self.without_model(seed), self.model, weights=weights, **usable)


def _sizes(envs: int, batch: int, minibatch: int) -> dict[str, int]:
    return {"num_envs_per_env_runner": envs, "train_batch_size": batch, "minibatch_size": minibatch}


_PPO = _sizes(16, 1024, 256) | {"use_kl_loss": False, "clip_param": 0.2, "grad_clip": 0.5}
_SMALL_LSTM = {"fcnet_hiddens": [64], "fcnet_activation": "relu", "lstm_cell_size": 64}
_MADE_UP, _MANY = "benchmarks.learning.made_up", {"num_envs_per_env_runner": 16}

CARTPOLE = Setup(
    "zoo.tasks:CartPoleNoVelocity-v0",
    "zoo_lstm",
    50_000,
    _SMALL_LSTM | {"max_seq_len": 16, "lstm_use_prev_action": True},
    _PPO | _sizes(8, 512, 128) | {"lr": [[0, 2e-3], [50_000, 2e-4]], "gamma": 0.98, "lambda_": 0.9},
    has_filter=True,
    reward_scale=0.05,
)
REPEAT_EASY = Setup(
    "popgym:popgym-RepeatPreviousEasy-v0",
    "zoo_lstm",
    40_000,
    _SMALL_LSTM | {"max_seq_len": 26},
    _PPO | {"lr": 3e-3, "gamma": 0.5, "lambda_": 0.5, "num_epochs": 4},
)
REPEAT_MEDIUM = REPEAT_EASY.but(
    env="popgym:popgym-RepeatPreviousMedium-v0",
    model="zoo_attention",
    steps=30_000,
    options={"max_seq_len": 52},
)
REPEAT_HARD = REPEAT_MEDIUM.but(
    env="popgym:popgym-RepeatPreviousHard-v0",
    steps=60_000,
    options={"max_seq_len": 78, "attention_window": 80},
    settings={"lr": [[0, 3e-3], [50_000, 5e-4]], "entropy_coeff": 0.06, "gamma": 0.2},
)
LAVA_GAP = Setup(
    "zoo.tasks:LavaGapPixels-v0",
    "zoo_impala",
    24_000,
    settings=_PPO
    | _sizes(8, 256, 64)
    | {"lr": [[0, 3e-4], [24_000, 3e-5]], "gamma": 0.95, "num_epochs": 4, "entropy_coeff": 0.02}
    | {"use_kl_loss": True, "kl_coeff": 0.5},
)
TAXI = Setup(
    "zoo.tasks:MaskedTaxi-v0",
    "zoo_masked",
    120_000,
    {"fcnet_hiddens": [64]},
    _PPO
    | {"train_batch_size": 2048, "lr": 5e-3, "gamma": 0.95, "lambda_": 0.8}
    | {"num_epochs": 4, "entropy_coeff": 0.01},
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
PENDULUM_SAC = Setup(
    "Pendulum-v1",
    "zoo_simba",
    5000,
    settings={"actor_lr": 1e-3, "critic_lr": 1e-3, "alpha_lr": 3e-3, "gamma": 0.97, "tau": 0.02}
    | {"train_batch_size": 128, "num_steps_sampled_before_learning_starts": 400}
    | {"rollout_fragment_length": 4, "min_sample_timesteps_per_iteration": 200},
    algo="SAC",
)
REACHER = PENDULUM_SAC.but(
    env="Reacher-v5",
    settings={"initial_alpha": 0.1, "replay_buffer_config": {"type": "EpisodeReplayBuffer"}},
)
CUE_RECALL = Setup(f"{_MADE_UP}:CueRecall-v0", "zoo_attention", 60_000, settings=_MANY)
OVERLOADS = Setup(
    f"{_MADE_UP}:Overloads-v0",
    "zoo_gated",
    60_000,
    {"gate": {"above": 0.9}},
    _MANY | {"gamma": 0.5, "lr": 1e-3},
)
SORTING = Setup(
    f"{_MADE_UP}:Sorting-v0",
    "zoo_auto",
    20_000,
    settings=_MANY | {"train_batch_size": 1024, "num_epochs": 4},
)
