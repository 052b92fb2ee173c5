"""Settings that are known to learn a task. docs/performance.md has their curves."""

from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Any

from ..registry import lookup
from ..suggestions import suggest
from .errors import UsageError

# What every recipe was measured with, unless it says otherwise.
_PPO_BASE = {"lr": 3e-4, "num_epochs": 8, "lambda_": 0.95, "vf_loss_coeff": 0.5}
_PPO_BASE |= {"train_batch_size": 2000, "minibatch_size": 128, "vf_clip_param": float("inf")}
_BASE_OPTIONS = {"normalize_values": False, "largest_grid": 0}


@dataclass(frozen=True)
class Recipe:
    """A `zoo train` command: its fields up to `needs` are that command's flags."""

    summary: str
    env: str
    model: str
    steps: int
    option: dict[str, Any]
    set: dict[str, Any]
    normalize: bool | None = None
    reward_scale: float | None = None
    algo: str = "PPO"
    needs: list[str] = field(default_factory=list)
    """Packages from the extra [examples]."""
    starts_from: str | None = None
    """The recipe that makes a checkpoint for `--weights`."""

    def apply_to(self, config: Any) -> None:
        """Give a config this recipe's settings."""
        if "train_batch_size" in self.set:  # SAC has a default for this, which would win.
            config.train_batch_size_per_learner = None
        config.update_from_dict((_PPO_BASE if self.algo == "PPO" else {}) | self.set)
        if self.normalize:
            set_filter(config, True)
        if self.reward_scale:
            scale_rewards(config, self.reward_scale)

    def options_for(self, model: str, given: dict[str, Any]) -> dict[str, Any]:
        """Return those of the recipe's options that this model has."""
        options, options_class = _BASE_OPTIONS | self.option, lookup(model).Options
        names = options_class.types().keys() - options_class.unused(options | given)
        return {name: value for name, value in options.items() if name in names}


_PPO = {
    "num_envs_per_env_runner": 16,
    "train_batch_size": 1024,
    "minibatch_size": 256,
    "use_kl_loss": False,
    "clip_param": 0.2,
    "grad_clip": 0.5,
}
_SMALL_LSTM = {"fcnet_hiddens": [64], "fcnet_activation": "relu", "lstm_cell_size": 64}

_PENDULUM = Recipe(
    "swing a pendulum up; the start for pendulum-tuning",
    "Pendulum-v1",
    "zoo_fc",
    steps=60_000,
    option={"fcnet_hiddens": [64, 64], "fcnet_activation": "relu", "free_log_std": True},
    set=_PPO
    | {"num_envs_per_env_runner": 8, "train_batch_size": 1600, "minibatch_size": 200}
    | {"lr": [[0, 2e-3], [60_000, 2e-4]], "gamma": 0.92, "lambda_": 0.9}
    # The clip alone lets a narrow Gaussian jump, and a good policy then collapses.
    | {"use_kl_loss": True, "kl_coeff": 1.0, "kl_target": 0.015},
    reward_scale=0.1,
)

_REPEAT_PREVIOUS = Recipe(
    "POPGym's RepeatPreviousEasy: name an earlier card's suit",
    "popgym:popgym-RepeatPreviousEasy-v0",
    "zoo_lstm",
    steps=40_000,
    option=_SMALL_LSTM | {"max_seq_len": 26},
    set=_PPO | {"lr": 3e-3, "gamma": 0.5, "lambda_": 0.5, "num_epochs": 4},
    needs=["popgym"],
)

_LAVA_GAP = Recipe(
    "MiniGrid's LavaGapS5, from RGB pixels",
    "zoo.tasks:LavaGapPixels-v0",
    "zoo_impala",
    steps=24_000,
    option={},
    set=_PPO
    | {"num_envs_per_env_runner": 8, "train_batch_size": 256, "minibatch_size": 64}
    | {"lr": [[0, 3e-4], [24_000, 3e-5]], "gamma": 0.95, "num_epochs": 4, "entropy_coeff": 0.02}
    | {"use_kl_loss": True, "kl_coeff": 0.5},
    needs=["minigrid"],
)

_TAXI = Recipe(
    "Taxi, with its action mask",
    "zoo.tasks:MaskedTaxi-v0",
    "zoo_masked",
    steps=120_000,
    option={"fcnet_hiddens": [64]},
    set=_PPO
    | {"train_batch_size": 2048, "lr": 5e-3, "gamma": 0.95, "lambda_": 0.8}
    | {"num_epochs": 4, "entropy_coeff": 0.01},
)

RECIPES = {
    "cartpole-memory": Recipe(
        "CartPole without its velocities",
        "zoo.tasks:CartPoleNoVelocity-v0",
        "zoo_lstm",
        steps=50_000,
        option=_SMALL_LSTM | {"max_seq_len": 16, "lstm_use_prev_action": True},
        set=_PPO
        | {"num_envs_per_env_runner": 8, "train_batch_size": 512, "minibatch_size": 128}
        | {"lr": [[0, 2e-3], [50_000, 2e-4]], "gamma": 0.98, "lambda_": 0.9},
        normalize=True,
        reward_scale=0.05,
    ),
    "repeat-previous": _REPEAT_PREVIOUS,
    "lava-gap": _LAVA_GAP,
    "taxi": _TAXI,
    "pendulum": _PENDULUM,
    "pendulum-tuning": replace(
        _PENDULUM,
        summary="train only the heads, now that torque is costly",
        env="zoo.tasks:CostlyPendulum-v0",
        steps=30_000,
        option=_PENDULUM.option | {"freeze": "hidden"},
        starts_from="pendulum",
    ),
    "lava-gap-cnn": replace(_LAVA_GAP, model="zoo_cnn"),
    "pendulum-sac": Recipe(
        "swing a pendulum up with SAC, in few steps",
        "Pendulum-v1",
        "zoo_simba",
        steps=5000,
        option={},
        set={"actor_lr": 1e-3, "critic_lr": 1e-3, "alpha_lr": 3e-3, "gamma": 0.97, "tau": 0.02}
        | {"train_batch_size": 128, "num_steps_sampled_before_learning_starts": 400}
        | {"rollout_fragment_length": 4, "min_sample_timesteps_per_iteration": 200},
        algo="SAC",
    ),
    "repeat-previous-gru": replace(_REPEAT_PREVIOUS, model="zoo_gru"),
    "repeat-previous-medium": replace(
        _REPEAT_PREVIOUS,
        summary="POPGym's RepeatPreviousMedium: the card lies 32 steps back",
        env="popgym:popgym-RepeatPreviousMedium-v0",
        model="zoo_attention",
        steps=30_000,
        option=_SMALL_LSTM | {"max_seq_len": 52},
    ),
    "taxi-auto": replace(_TAXI, model="zoo_auto"),
    "door-key": Recipe(
        "MiniGrid's DoorKey, from the numbers of its tiles",
        "zoo.tasks:DoorKey-v0",
        "zoo_auto",
        steps=30_000,
        option={"encoders": {"image": {"kind": "embedding", "size": 8}}},
        set=_PPO
        | {"num_envs_per_env_runner": 8, "train_batch_size": 512, "minibatch_size": 128}
        | {"lr": 5e-4, "gamma": 0.95, "num_epochs": 4, "entropy_coeff": 0.01},
        needs=["minigrid"],
    ),
}


def find_recipe(name: str, env: Any, algo: str | None, weights: Any) -> Recipe:
    """Return the named recipe, or raise if it cannot run with these arguments."""
    if name not in RECIPES:
        raise UsageError(f"Unknown recipe {name!r}. {suggest(name, RECIPES)}")
    recipe = RECIPES[name]
    if algo not in (None, recipe.algo):
        raise UsageError(f"This recipe is for {recipe.algo}: leave out the algorithm.")
    if recipe.starts_from and weights is None:
        raise UsageError(
            f"{name} starts from a trained policy. Give --weights {recipe.starts_from}, which is "
            f"weights={recipe.starts_from!r} in Python, or run that recipe and give its checkpoint."
        )
    for package in recipe.needs:
        if env is None and not find_spec(package):
            raise UsageError(f"{name} needs another package: pip install {package}")
    return recipe


def set_filter(config: Any, is_on: bool) -> None:
    """Put RLlib's MeanStdFilter into a config, or take a recipe's out."""
    from ray.rllib.connectors.env_to_module import MeanStdFilter  # Too slow for `zoo list`.

    if config.enable_rl_module_and_learner:
        config.env_runners(env_to_module_connector=(lambda *_: MeanStdFilter()) if is_on else None)
    else:
        config.env_runners(observation_filter="MeanStdFilter" if is_on else "NoFilter")


def scale_rewards(config: Any, scale: float) -> None:
    """Multiply the rewards that a config's learner gets."""
    from ..rllib.common.versions import set_learner
    from .rewards import ScaleRewards

    set_learner(config, learner_connector=lambda *_: ScaleRewards(scale))
