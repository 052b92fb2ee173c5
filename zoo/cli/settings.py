"""Turns the arguments of `zoo train` into an RLlib config, and finds their mistakes early."""

from argparse import Namespace
from contextlib import closing
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core import DEFAULT_MODULE_ID

from ..acting.playing import RewardError
from ..api import make_config as api
from ..api.build import build
from ..api.evaluate import played
from ..api.load import load
from ..core.options import Options
from ..core.side_effects import errors_only
from ..registry import TF_SUFFIX, is_tensorflow, lookup
from ..rllib.common.algorithms import ALGORITHMS
from ..rllib.common.model_config import modelv2_spec, module_spec
from ..rllib.config.configured import applied, pending_sources
from ..rllib.config.inheriting import filtered
from ..rllib.policies.updating import try_loading
from ..training import defaults
from ..training.environments import make
from ..training.plans import plan
from ..training.rewards import scale_rewards
from . import environments, models
from .arguments import plain
from .batch_sizes import fit_batch_sizes
from .errors import UsageError, mistakes_as_usage_errors
from .setting_checks import checked


def apply_recipe(arguments: Namespace) -> None:
    """Fill in the environment, the model, the algorithm and the steps that were left out."""
    if not (arguments.recipe or arguments.env):
        raise UsageError("Give --env, or a --recipe from `zoo list`.")
    if arguments.recipe and (arguments.stack == "old" or is_tensorflow(arguments.model)):
        raise UsageError("A recipe is for the default stack: drop --stack and _tf.")
    flags = ("env", "model", "algo", "steps")
    given = (getattr(arguments, x) for x in (*flags, "recipe", "weights", "source_id", "trust"))
    vars(arguments).update(zip(flags, plan(*given), strict=False))


def make_config(arguments: Namespace) -> AlgorithmConfig:
    """Return `zoo.make_config`'s config with the other flags applied, once its model is tried."""
    options = models.options_for(arguments.model, arguments.option)
    if "weights" in options:
        raise UsageError("The weights are not an option of the model: use --weights CHECKPOINT.")
    with mistakes_as_usage_errors():
        config = _config(arguments, options)
        if arguments.normalize is False and filtered(pending_sources(config).values()):
            # Giving this option outright is how a user declines the source's filter.
            chosen = _options_in(config, arguments.model).normalize_observations
            config = _config(arguments, options | {"normalize_observations": chosen})
        config.validate()
        if not config.is_multi_agent:
            _try_model(config, arguments.model)
    return config


def _config(arguments: Namespace, options: dict[str, Any]) -> AlgorithmConfig:
    settings, model = dict(arguments.set), arguments.model
    framework = plain(settings.pop("framework", "tf2" if is_tensorflow(model) else "torch"))
    stack = arguments.stack or ("new" if framework == "torch" else "old")
    for flag in ("learners", "reward_scale"):
        if stack == "old" and getattr(arguments, flag):
            raise UsageError(
                f"The old stack has no learners: drop --{flag.replace('_', '-')}, or leave out "
                "--stack old and any _tf."
            )
    option_names = lookup(model).Options.types()
    known = vars(ALGORITHMS[arguments.algo]())
    if misplaced := [key for key in options if key in known and key not in option_names]:
        raise UsageError(
            f"{misplaced[0]!r} is a setting of RLlib's, and no option of the model: use --set."
        )
    env_config = dict(settings.pop("env_config", {})) | dict(arguments.env_config)
    if env_config:  # This refuses a word that could mean two things.
        environments.make(arguments.env, env_config).close()
    if framework != "torch" and is_tensorflow(model + TF_SUFFIX):
        model += TF_SUFFIX
    config = api.make_config(
        arguments.env,
        model,
        algo=arguments.algo,
        steps=arguments.steps,
        recipe=arguments.recipe,
        env_config=environments.as_plain(env_config),
        weights=arguments.weights,
        source_id=arguments.source_id,
        trust=arguments.trust,
        **options,
    )
    config.api_stack(enable_rl_module_and_learner=True, enable_env_runner_and_connector_v2=True)
    if stack == "old":
        defaults.move_to_old_stack(config)
    config.framework(framework).debugging(seed=arguments.seed)
    config.env_runners(num_env_runners=arguments.env_runners)
    config.learners(num_learners=arguments.learners)
    checked_settings = {key: checked(config, key, x, option_names) for key, x in settings.items()}
    if "train_batch_size" in settings:  # This one would win.
        config.train_batch_size_per_learner = None
    if "lr" in settings:
        config.lr_schedule = None
    config.update_from_dict(checked_settings)
    fit_batch_sizes(config, settings, options.get("max_seq_len"))
    if arguments.normalize and stack == "old":
        config.env_runners(observation_filter="MeanStdFilter")
    elif arguments.normalize:
        config.env_runners(env_to_module_connector=lambda *_: MeanStdFilter())
    if arguments.reward_scale:
        scale_rewards(config, arguments.reward_scale)
    return config


def _try_model(config: AlgorithmConfig, name: str) -> None:
    """Build the model and take a step here, where an error is one line and not several screens."""
    with closing(make(config.env, config.env_config)) as env:
        if config.enable_rl_module_and_learner:  # DQN and SAC shape their own.
            observations = config.build_env_to_module_connector(env).observation_space
            spaces = {DEFAULT_MODULE_ID: (observations, env.action_space)}
            model = config.get_multi_rl_module_spec(spaces=spaces).build()
        else:
            name = name.removesuffix(TF_SUFFIX) if is_tensorflow(name) else name
            options = vars(_options_in(config, name))
            model = build(name, env.observation_space, env.action_space, **options)
        for weights in pending_sources(config).values():
            try_loading(model, weights)
        _require_one_reward(env, model)


def _options_in(config: AlgorithmConfig, name: str) -> Options:
    """Return the options that the config's one model will have."""
    config = applied(config)
    with errors_only("zoo"):  # The real model gives the same warnings.
        if config.enable_rl_module_and_learner:
            settings = config.get_rl_module_spec().model_config
            return module_spec(lookup(name), settings, from_spec=True).options
        return modelv2_spec(lookup(name), config.model, {}).options


def _require_one_reward(env: Any, model: Any) -> None:
    """Take one step, since the spaces do not show whether an environment is for several agents."""
    try:
        with errors_only("zoo"), errors_only("ray"):
            agent = load(model)
        next(played(env, lambda _: agent, [0], explore=False, max_steps=1))
    except RewardError:
        raise
    except Exception:  # Training raises any other fault again, with its traceback and its log.
        return
