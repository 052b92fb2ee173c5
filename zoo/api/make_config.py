"""`zoo.make_config`."""

from collections.abc import Mapping
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from ..registry import is_tensorflow, lookup
from ..training import budget, defaults
from ..training.environments import task_of
from ..training.model_options import options_for
from ..training.plans import plan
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
        recipe: A name from `zoo list`. It gives the arguments left out, and a few settings.
        env_config: The environment's settings.
        **options: The model's options and `weights=`, as for `zoo.configure`.
    """
    source = options.get("weights"), options.get("source_id"), options.get("trust", False)
    env, model, algo, steps, chosen, its_options = plan(env, model, algo, steps, recipe, *source)
    network_class = lookup(model)
    if chosen:
        options = chosen.options_for(model, options) | options
    task = task_of(env, env_config or {}, (its_options | options).get("action_per"))
    config = defaults.base_config(algo, task, steps)
    of_rllib = vars(config).keys() - network_class.Options.types().keys()
    if misplaced := sorted(options.keys() & of_rllib):
        raise ValueError(
            f"{misplaced[0]!r} is a setting of RLlib's, and no option of the model. Set it on the "
            "config that this returns, as in config.training(lr=0.001).debugging(seed=0)."
        )
    has_memory = network_class.is_always_recurrent or bool(options.get("memory"))
    goes_on = options.get("weights") is not None and not options.get("freeze")
    settings = defaults.settings_for(algo, task, steps, has_memory, goes_on)
    if chosen:
        settings |= budget.stretched(chosen.settings, chosen.steps, steps)
    config.update_from_dict(settings)
    if options.get("weights") is None:  # Else the source's options hold.
        options = options_for(model, algo, task.action_space, options) | options
    if is_tensorflow(model):
        defaults.move_to_old_stack(config.framework("tf2"))
    budget.record(config, steps, settings)
    return configure(config, model, **options)
