"""`zoo.make_config`."""

from collections.abc import Mapping
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from ..registry import is_tensorflow, lookup
from ..suggestions import suggest
from ..training import ALGORITHMS, budget, defaults
from ..training.environments import task_of
from ..training.recipes import find_recipe
from .configure import configure


def make_config(
    env: Any = None,
    model: str | None = None,
    *,
    algo: str | None = None,
    steps: int | None = None,
    recipe: str | None = None,
    env_config: Mapping[str, Any] | None = None,
    **options: Any,
) -> AlgorithmConfig:
    """Return an ordinary RLlib config, with a model and settings that suit the spaces and budget.

    It makes the environment, to see what that needs. Lists, graphs and texts are padded, and a mask
    in the info joins the observation. The agents of a game share one policy.

    Args:
        env: A gymnasium ID, "MODULE:ID", a name from `tune.register_env`, or a class or a function
            that makes an environment or a game.
        model: A name from `zoo.list_models()`. By default it is "zoo_auto", or with `weights=`
            the model of their source.
        algo: "PPO" by default, or "DQN" or "SAC". "APPO" and "IMPALA" keep RLlib's settings.
        steps: The budget of environment steps, over which the learning rate falls. By default it
            is 100,000. `zoo.train` trains for that long.
        recipe: A name from `zoo list`. It gives its own settings, and the arguments left out.
        env_config: The environment's settings.
        **options: The model's options and `weights=`, as for `zoo.configure`.
    """
    algo = algo.upper() if isinstance(algo, str) else algo
    chosen = None if recipe is None else find_recipe(recipe, env, algo, options.get("weights"))
    if chosen:
        env, model = chosen.env if env is None else env, model or chosen.model
        algo, steps = chosen.algo, chosen.steps if steps is None else steps
    if env is None:
        raise TypeError("Give zoo.make_config an environment, such as 'CartPole-v1', or a recipe.")
    if isinstance(model, str) and model.upper() in ALGORITHMS:
        raise ValueError(f"{model!r} is no model. Give it as algo={model!r}.")
    source = options.get("weights"), options.get("source_id"), options.get("trust", False)
    its_model, its_options = defaults.source_of(*source)
    model, algo = model or its_model, algo or "PPO"
    steps = budget.whole_steps(budget.DEFAULT_STEPS if steps is None else steps)
    if algo not in ALGORITHMS:
        raise ValueError(f"Unknown algo {algo!r}. {suggest(algo, ALGORITHMS)}")
    network_class = lookup(model)
    task = task_of(env, env_config or {}, (its_options | options).get("action_per"))
    config = defaults.base_config(algo, task, steps)
    settings = vars(config).keys() - network_class.Options.types().keys()
    if misplaced := sorted(options.keys() & settings):
        raise ValueError(
            f"{misplaced[0]!r} is a setting of RLlib's, and no option of the model. Set it on the "
            "config that this returns, as in config.training(lr=0.001).debugging(seed=0)."
        )
    if chosen:
        chosen.apply_to(config)
        options = chosen.options_for(model, options) | options
    else:
        has_memory = network_class.is_always_recurrent or bool(options.get("memory"))
        config.update_from_dict(defaults.settings_for(algo, task, steps, has_memory))
        if options.get("weights") is None:  # Else the source's options hold.
            options = defaults.options_for(model, algo, task, options) | options
    if is_tensorflow(model):
        defaults.move_to_old_stack(config.framework("tf2"))
    budget.record(config, steps)
    return configure(config, model, **options)
