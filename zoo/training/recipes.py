"""Commands that are known to learn a task. docs/performance.md has their scores."""

from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Any

from ..registry import lookup
from ..suggestions import suggest
from .errors import UsageError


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
    """The packages that the environment comes from."""
    starts_from: str | None = None
    """The recipe whose policy it takes as `weights=`."""

    def options_for(self, model: str, given: dict[str, Any]) -> dict[str, Any]:
        """Return those of the recipe's options that this model has."""
        options_class = lookup(model).Options
        names = options_class.types().keys() - options_class.unused(self.options | given)
        return {name: value for name, value in self.options.items() if name in names}

    def require_packages(self) -> None:
        """Raise if the environment's packages are not installed."""
        if missing := [name for name in self.needs if not find_spec(name.replace("-", "_"))]:
            raise UsageError(f"{self.env} needs more: pip install {' '.join(missing).lower()}")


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
