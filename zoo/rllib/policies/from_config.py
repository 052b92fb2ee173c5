"""Builds the models that a config describes, with one environment and no Ray."""

from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.env import INPUT_ENV_SPACES
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner


def models_of_config(config: AlgorithmConfig) -> dict[str, Any]:
    """Build a config's models with fresh weights, by policy ID."""
    # As an algorithm gets it: a plain config, which a policy's own settings may change.
    config = AlgorithmConfig.from_state(config.copy(copy_frozen=False).get_state())
    config.validate()
    # A seed would also switch torch to its deterministic algorithms, for the whole process.
    config.seed = None
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=1, num_gpus_per_env_runner=0)
    if config.env is None and config.observation_space is None:
        raise ValueError(
            "A model's size depends on its spaces: call config.environment(...) first."
        )
    if config.enable_rl_module_and_learner:
        return _modules(config)
    from .old_stack.reading import untrained_models

    return untrained_models(config)


def _modules(config: AlgorithmConfig) -> dict[str, Any]:
    spaces = {INPUT_ENV_SPACES: (config.observation_space, config.action_space)}
    if config.env is not None:
        # A runner knows the spaces that the connectors make, but builds no critic.
        default_class = MultiAgentEnvRunner if config.is_multi_agent else SingleAgentEnvRunner
        runner = (config.env_runner_cls or default_class)(config=config)
        spaces = runner.get_spaces()
        runner.stop()
    modules = config.get_multi_rl_module_spec(spaces=spaces, inference_only=False).build()
    return {key: modules[key] for key in sorted(modules.keys())}
