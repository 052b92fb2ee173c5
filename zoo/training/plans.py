"""Settles what to train, from the arguments of `zoo.make_config` or `zoo train` and a recipe."""

from typing import Any, NamedTuple

from ..registry import lookup, torch_models
from ..rllib.policies.opening import read_snapshots
from ..rllib.policies.saved import architecture_of
from ..suggestions import suggest
from . import ALGORITHMS, budget
from .recipes import Recipe, find_recipe


class Plan(NamedTuple):
    env: Any
    model: str
    algo: str
    steps: int
    recipe: Recipe | None
    source_options: dict[str, Any]
    """Those of the model that the weights come from."""


def plan(
    env: Any,
    model: str | None,
    algo: str | None,
    steps: int | None,
    recipe: str | None,
    weights: Any,
    source_id: str | None,
    trust: bool,
) -> Plan:
    """Fill in the arguments that were left out: from the recipe, the weights, or the defaults."""
    algo = algo.upper() if isinstance(algo, str) else algo
    chosen = None if recipe is None else find_recipe(recipe, env, algo, weights)
    if chosen:
        env, model = chosen.env if env is None else env, model or chosen.model
        algo, steps = chosen.algo, chosen.steps if steps is None else steps
    if env is None:
        raise TypeError("Give zoo.make_config an environment, such as 'CartPole-v1', or a recipe.")
    if isinstance(model, str) and model.upper() in ALGORITHMS:
        raise ValueError(f"{model!r} is no model. Give it as algo={model!r}.")
    its_model, its_options = _source_of(weights, source_id, trust)
    steps, algo = (
        budget.whole_steps(budget.DEFAULT_STEPS if steps is None else steps),
        algo or "PPO",
    )
    if algo not in ALGORITHMS:
        raise ValueError(f"Unknown algo {algo!r}. {suggest(algo, ALGORITHMS)}")
    return Plan(env, model or its_model, algo, steps, chosen, its_options)


def _source_of(weights: Any, source_id: str | None, trust: bool) -> tuple[str, dict[str, Any]]:
    """Return the name and the options of the source's model. Without one, the name is zoo_auto."""
    if weights is not None:
        sources = [*read_snapshots(weights, source_id, trust, None).values()]
        theirs = {getattr(source, "architecture", None) for source in sources}
        for name in torch_models():
            if {architecture_of(lookup(name))} == theirs:
                return name, dict(getattr(sources[0], "options", {}))
    return "zoo_auto", {}
