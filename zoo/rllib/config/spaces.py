"""Finds the spaces that a config's models will have, without building any model."""

from contextlib import closing, nullcontext

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env.env_context import EnvContext

from ...core.quiet import errors_only
from ...core.randomness import random_state_kept
from ...spaces.parts import Space

Spaces = dict[str, tuple[Space, Space]]
"""The observation space and the action space, by policy ID."""


def spaces_of(config: AlgorithmConfig) -> Spaces:
    """It makes one environment, and gives no spaces if that fails.

    The environment may be set later, be left to Tune's search, or start only on a worker.
    """
    try:
        with errors_only("zoo"), errors_only("ray"), random_state_kept():
            return _spaces_of(config)
    except Exception:
        return {}


def _spaces_of(config: AlgorithmConfig) -> Spaces:
    _, make = Algorithm._get_env_id_and_creator(config.env, config)
    env = make(EnvContext(config.env_config, 0, num_workers=config.num_env_runners))
    with nullcontext() if env is None else closing(env):
        if not (config.enable_rl_module_and_learner and config._env_to_module_connector):
            specs, _ = config.get_multi_agent_setup(env=env)
            return {key: (x.observation_space, x.action_space) for key, x in specs.items()}
        pipeline = config.build_env_to_module_connector(env)
        observations, actions = pipeline.observation_space, pipeline.action_space
        if config.is_multi_agent:
            return {key: (observations[key], actions[key]) for key in config.policies}
        return {DEFAULT_MODULE_ID: (observations, actions)}
