"""Turns the arguments of `zoo train` into an RLlib config, and finds their mistakes early."""

from argparse import Namespace
from contextlib import closing
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core import DEFAULT_MODULE_ID

from ..acting.playing import RewardError
from ..api.build import build
from ..api.configure import configure
from ..api.evaluate import played
from ..api.load import load
from ..core.options import Options
from ..core.side_effects import errors_only
from ..registry import TF_SUFFIX, is_tensorflow, lookup
from ..rllib.common.algorithms import ALGORITHMS
from ..rllib.common.model_config import modelv2_spec, module_spec
from ..rllib.common.versions import set_learner
from ..rllib.config.configured import applied, pending_sources
from ..rllib.config.inheriting import filtered
from ..rllib.policies.updating import try_loading
from . import environments, models
from .arguments import plain
from .batch_sizes import fit_batch_sizes
from .errors import UsageError, mistakes_as_usage_errors
from .recipes import RECIPES
from .rewards import ScaleRewards
from .setting_checks import checked

STEPS_AN_ITERATION = 2000
_FEWEST_STEPS = 8  # The advantages of a step or two cannot be standardised.

# RLlib's own defaults take minutes to show any learning on a small machine.
_PPO_SETTINGS = {
    "lr": 3e-4,
    "num_epochs": 8,
    "minibatch_size": 128,
    "lambda_": 0.95,
    "vf_clip_param": float("inf"),
    "vf_loss_coeff": 0.5,
}

# RLlib drops whatever a slow environment gives after these timeouts. Not all of them take None.
_TWO_WEEKS = 14 * 24 * 3600.0
_TIMEOUTS = (
    "sample_timeout_s",
    "evaluation_sample_timeout_s",
    "metrics_episode_collection_timeout_s",
    "sync_filters_on_rollout_workers_timeout_s",
    "learner_queue_timeout",
)


def make_config(arguments: Namespace) -> AlgorithmConfig:
    options = models.options_for(arguments.model, arguments.option)
    if "weights" in options:
        raise UsageError("The weights are not an option of the model: use --weights CHECKPOINT.")
    with mistakes_as_usage_errors():
        config = config_without_model(arguments)
        source = {
            "weights": arguments.weights,
            "source_id": arguments.source_id,
            "trust": arguments.trust,
        }
        configure(config, arguments.model, **source, **options)
        if arguments.normalize is False and filtered(pending_sources(config).values()):
            # Giving this option outright is how a user declines the source's filter.
            chosen = _options_in(config, arguments.model)
            options["normalize_observations"] = chosen.normalize_observations
            configure(config, arguments.model, **source, **options)
        config.validate()
        # Here the error is one line; from inside an env runner it would be several screens.
        env_config = environments.of_config(vars(config))[1] | dict(arguments.env_config)
        with closing(environments.make(arguments.env, env_config)) as env:
            environments.require_one_agent(env, arguments.env)
            if config.enable_rl_module_and_learner:  # DQN and SAC shape their own.
                observations = config.build_env_to_module_connector(env).observation_space
                spaces = {DEFAULT_MODULE_ID: (observations, env.action_space)}
                model = config.get_multi_rl_module_spec(spaces=spaces).build()
            else:
                name = arguments.model
                name = name.removesuffix(TF_SUFFIX) if is_tensorflow(name) else name
                chosen = _options_in(config, name)
                model = build(name, env.observation_space, env.action_space, **vars(chosen))
            for weights in pending_sources(config).values():
                try_loading(model, weights)
            _require_one_reward(env, model)
    return config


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


def config_without_model(arguments: Namespace) -> AlgorithmConfig:
    given = dict(arguments.set)
    settings = (RECIPES[arguments.recipe].set if arguments.recipe else {}) | given
    framework = plain(
        settings.pop("framework", "tf2" if is_tensorflow(arguments.model) else "torch")
    )
    stack = arguments.stack or ("new" if framework == "torch" else "old")
    for flag in ("learners", "reward_scale"):
        if stack == "old" and getattr(arguments, flag):
            raise UsageError(
                f"The old stack has no learners: drop --{flag.replace('_', '-')}, or leave out "
                "--stack old and any _tf."
            )
    config = _algorithm_config(arguments, is_new=stack == "new")
    option_names = lookup(arguments.model).Options.types()
    settings = {key: checked(config, key, x, option_names) for key, x in settings.items()}
    for key, _ in arguments.option:
        if key in vars(config) and key not in option_names:
            raise UsageError(
                f"{key!r} is a setting of RLlib's, and no option of the model: use --set."
            )
    if "train_batch_size" in settings:  # SAC has a default for this, which would win.
        config.train_batch_size_per_learner = None
    config.framework(framework).update_from_dict(settings)
    fit_batch_sizes(config, given, dict(arguments.option).get("max_seq_len"))
    env_config = config.env_config | dict(arguments.env_config)
    config.environment(**environments.for_rllib(arguments.env, env_config))
    if arguments.normalize:
        _add_filter(config)
    if scale := arguments.reward_scale:
        set_learner(config, learner_connector=lambda *_: ScaleRewards(scale))
    return config


def _algorithm_config(arguments: Namespace, is_new: bool) -> AlgorithmConfig:
    steps = min(max(arguments.steps, _FEWEST_STEPS), STEPS_AN_ITERATION)
    config = (
        ALGORITHMS[arguments.algo]()
        .api_stack(enable_rl_module_and_learner=is_new, enable_env_runner_and_connector_v2=is_new)
        .env_runners(num_env_runners=arguments.env_runners)
        .learners(num_learners=arguments.learners)
        .resources(num_gpus=0)
        .debugging(seed=arguments.seed)
        # A fault in the environment should end the run with its message, not restart for ever.
        .fault_tolerance(restart_failed_env_runners=False)
    )
    config.update_from_dict({key: _TWO_WEEKS for key in _TIMEOUTS if key in vars(config)})
    if arguments.algo != "PPO":
        return config.reporting(
            min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=steps
        )
    return config.training(train_batch_size=steps, **_PPO_SETTINGS)


def _add_filter(config: AlgorithmConfig) -> None:
    if config.enable_rl_module_and_learner:
        config.env_runners(env_to_module_connector=lambda *_: MeanStdFilter())
    else:
        config.env_runners(observation_filter="MeanStdFilter")
