"""Commands that are known to learn a task. docs/results.md has their scores."""

from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Any

from ..registry import lookup
from ..suggestions import suggest
from .errors import UsageError

_ON_PYPI = {"Box2D": "box2d", "highway_env": "highway-env", "pygame": "pygame-ce"}


@dataclass(frozen=True)
class Recipe:
    """The arguments of `zoo.make_config` for a task, and what that needs beyond the defaults."""

    summary: str
    env: str
    model: str
    steps: int
    options: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    """RLlib's. A schedule is for the recipe's own steps, and stretches to any others."""
    algo: str = "PPO"
    needs: list[str] = field(default_factory=list)
    """The modules that the environment comes from."""
    starts_from: str | None = None
    """The recipe whose policy it takes as `weights=`."""

    def options_for(self, model: str, given: dict[str, Any]) -> dict[str, Any]:
        """Return those of the recipe's options that this model has."""
        names = lookup(model).Options.usable(self.options | given)
        return {name: value for name, value in self.options.items() if name in names}

    def require_packages(self) -> None:
        """Raise if the environment's packages are not installed."""
        if missing := [name for name in self.needs if not find_spec(name)]:
            packages = " ".join(_ON_PYPI.get(name, name) for name in missing)
            raise UsageError(f"{self.env} needs more: pip install {packages}")


def _sizes(envs: int, batch: int, minibatch: int, epochs: int) -> dict[str, Any]:
    sizes = {"train_batch_size": batch, "minibatch_size": minibatch, "num_epochs": epochs}
    return sizes | {"num_envs_per_env_runner": envs}


_PENDULUM = Recipe(
    "swing a pendulum up; the start for pendulum-tuning",
    "Pendulum-v1",
    "zoo_fc",
    60_000,
    settings={"gamma": 0.95},  # A short horizon, which this model's small critic can fit.
)
_REPEAT_PREVIOUS = Recipe(
    "POPGym's RepeatPreviousEasy: name an earlier card's suit",
    "popgym:popgym-RepeatPreviousEasy-v0",
    "zoo_lstm",
    40_000,
    settings={"gamma": 0.5},  # An answer is paid at once, and changes nothing after it.
    needs=["popgym"],
)
_LAVA_GAP = Recipe(
    "MiniGrid's LavaGapS5, from RGB pixels",
    "zoo.tasks:LavaGapPixels-v0",
    "zoo_impala",
    24_000,
    # Many small steps suit a convolutional network, for which each epoch is costly.
    settings={"train_batch_size": 256, "minibatch_size": 64, "num_epochs": 4, "gamma": 0.95}
    | {"lr": [[0, 3e-4], [24_000, 3e-5]]}
    # Without these, a policy that is nearly perfect can collapse.
    | {"entropy_coeff": 0.02, "use_kl_loss": True, "kl_coeff": 0.5},
    needs=["minigrid"],
)
_MUJOCO = ["mujoco", "imageio"]
_TAXI = Recipe("Taxi, with its action mask", "zoo.tasks:MaskedTaxi-v0", "zoo_masked", 120_000)

RECIPES = {
    "cartpole-memory": Recipe(
        "CartPole without its velocities", "zoo.tasks:CartPoleNoVelocity-v0", "zoo_lstm", 50_000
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
        options={"freeze": "hidden"},
        starts_from="pendulum",
    ),
    "lava-gap-cnn": replace(_LAVA_GAP, model="zoo_cnn"),
    "pendulum-sac": Recipe(
        "swing a pendulum up with SAC, in few steps", "Pendulum-v1", "zoo_simba", 5000, algo="SAC"
    ),
    "repeat-previous-gru": replace(_REPEAT_PREVIOUS, model="zoo_gru"),
    "repeat-previous-medium": replace(
        _REPEAT_PREVIOUS,
        summary="POPGym's RepeatPreviousMedium: the card lies 32 steps back",
        env="popgym:popgym-RepeatPreviousMedium-v0",
        model="zoo_attention",
        steps=30_000,
        options={"max_seq_len": 52},  # A whole episode.
    ),
    "repeat-previous-hard": replace(
        _REPEAT_PREVIOUS,
        summary="POPGym's RepeatPreviousHard: the card lies 64 steps back",
        env="popgym:popgym-RepeatPreviousHard-v0",
        model="zoo_attention",
        steps=60_000,
        options={"max_seq_len": 78, "attention_window": 80},
        settings={"gamma": 0.2},
    ),
    "taxi-auto": replace(_TAXI, model="zoo_auto"),
    "door-key": Recipe(
        "MiniGrid's DoorKey, from the numbers of its tiles",
        "zoo.tasks:DoorKey-v0",
        "zoo_auto",
        40_000,
        needs=["minigrid"],
    ),
    # The longer runs take larger batches from more environments, which costs less time a step.
    "half-cheetah": Recipe(
        "MuJoCo's HalfCheetah",
        "HalfCheetah-v5",
        "zoo_auto",
        1_000_000,
        options={"log_std_init": -0.7},
        settings=_sizes(32, 2048, 256, 6)
        | {"gamma": 0.98, "lambda_": 0.92, "lr": [[0, 1e-3], [1_000_000, 5e-5]]},
        needs=_MUJOCO,
    ),
    "hopper": Recipe(
        "MuJoCo's Hopper",
        "Hopper-v5",
        "zoo_auto",
        1_000_000,
        options={"log_std_init": -0.7},
        settings=_sizes(16, 2048, 256, 6) | {"lambda_": 0.95, "lr": [[0, 7e-4], [1_000_000, 2e-5]]},
        needs=_MUJOCO,
    ),
    "lunar-lander": Recipe(
        "land on the moon",
        "LunarLander-v3",
        "zoo_auto",
        500_000,
        # With a gamma nearer to 1 there is no hurry, and some runs never come to rest.
        settings=_sizes(32, 2048, 512, 8) | {"lambda_": 0.98},
        needs=["Box2D", "pygame"],
    ),
    "key-corridor": Recipe(
        "MiniGrid's KeyCorridorS3R1: find a key, and fetch a ball",
        "zoo.tasks:KeyCorridor-v0",
        "zoo_auto",
        500_000,
        settings=_sizes(32, 2048, 256, 4) | {"gamma": 0.99, "lambda_": 0.95},
        needs=["minigrid"],
    ),
    "position-only": Recipe(
        "POPGym's PositionOnlyCartPoleHard: balance a pole without its velocities",
        "popgym:popgym-PositionOnlyCartPoleHard-v0",
        "zoo_lstm",
        1_000_000,
        options={"max_seq_len": 16, "lstm_use_prev_action": True},
        settings=_sizes(32, 2048, 512, 4)
        | {"gamma": 0.98, "lambda_": 0.9, "lr": [[0, 2e-3], [250_000, 2e-4], [1_000_000, 2e-5]]},
        needs=["popgym"],
    ),
    "count-recall": Recipe(
        "POPGym's CountRecallEasy: say how often a colour has come up",
        "popgym:popgym-CountRecallEasy-v0",
        "zoo_fc",
        1_000_000,
        options={
            "memory": "lru",
            "max_seq_len": 51,
            "fcnet_hiddens": [32],
            "vf_share_layers": True,
        },
        # Each answer stands alone, and the large counts are found only by trying them for long.
        settings=_sizes(32, 1632, 408, 4)
        | {
            "gamma": 0.0,
            "lambda_": 0.0,
            "entropy_coeff": 0.1,
            "lr": [[0, 3e-3], [1_000_000, 3e-4]],
        },
        needs=["popgym"],
    ),
    "pendulum-memory": Recipe(
        "swing a pendulum up without its velocity",
        "zoo.tasks:PendulumNoVelocity-v0",
        "zoo_lstm",
        100_000,
        options={"fcnet_hiddens": [64], "fcnet_activation": "relu", "lstm_cell_size": 128}
        | {"max_seq_len": 8, "lstm_use_prev_action": True},
        settings={"gamma": 0.92, "lambda_": 0.9, "lr": [[0, 3e-3], [100_000, 3e-4]]},
    ),
    "breakout": Recipe(
        "MinAtar's Breakout",
        "zoo.tasks:MinAtarBreakout-v0",
        "zoo_auto",
        2_000_000,
        options={"vf_share_layers": True},
        settings=_sizes(64, 4096, 512, 3)
        | {"gamma": 0.99, "lambda_": 0.9, "entropy_coeff": 0.01}
        | {"lr": [[0, 3e-3], [2_000_000, 1e-4]]},
        needs=["minatar"],
    ),
    "half-cheetah-sac": Recipe(
        "MuJoCo's HalfCheetah with SAC, in few steps",
        "HalfCheetah-v5",
        "zoo_fc",
        50_000,
        settings={"rollout_fragment_length": 1, "train_batch_size_per_learner": 256}
        | {"gamma": 0.97, "initial_alpha": 0.2, "tau": 0.01},
        algo="SAC",
        needs=_MUJOCO,
    ),
    "tours": Recipe(
        "the shortest tour of 20 random cities",
        "zoo.tasks:Tours-v0",
        "zoo_set",
        500_000,
        options={"points_to": "cities", "present": "unvisited", "vf_share_layers": True},
        settings=_sizes(64, 2048, 256, 3)
        | {"gamma": 1.0, "lambda_": 0.7, "entropy_coeff": 0.0, "lr": [[0, 2e-3], [500_000, 5e-5]]},
    ),
    "intersection": Recipe(
        "highway-env's intersection, with the cars in any order",
        "zoo.tasks:ShuffledIntersection-v0",
        "zoo_set",
        12_000,
        options={"depth": 0},  # Attention learns so few crashes by heart.
        # The simulator is slow, and so every step is worth an update.
        settings={"rollout_fragment_length": 1, "gamma": 0.95, "n_step": 1},
        algo="DQN",
        needs=["highway_env"],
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
    if env is None:
        recipe.require_packages()
    return recipe
