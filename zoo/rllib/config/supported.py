"""Refuses a config that no zoo model works with."""

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from ...suggestions import suggest
from ..common.algorithms import ON_POLICY, algorithm_of

_OLD_STACK_LINE = (
    "config.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)"
)


def require_supported(config: AlgorithmConfig, module_id: str | None) -> None:
    if not isinstance(config, AlgorithmConfig):
        raise TypeError(
            f"zoo.configure takes an AlgorithmConfig, such as PPOConfig(), not "
            f"{config!r:.80}. For a dict, use PPOConfig().update_from_dict(...)."
        )
    if config._is_frozen:
        raise ValueError(
            "This config belongs to a built algorithm, and cannot change. Configure "
            "config.copy(copy_frozen=False), and build that."
        )
    algorithm = algorithm_of(config)
    is_old = not config.enable_rl_module_and_learner
    if algorithm not in ON_POLICY and (is_old or config.framework_str != "torch"):
        raise ValueError(
            f"With {algorithm}, zoo models need torch and the default stack. On the old stack, "
            "they work with PPO, APPO and IMPALA."
        )
    if config.framework_str != "torch" and not is_old:
        raise ValueError(
            f"RLlib runs the framework {config.framework_str!r} only on its old stack. Before "
            f"zoo.configure, call {_OLD_STACK_LINE}, or config.framework('torch')."
        )
    if module_id is not None and module_id not in config.policies:
        raise ValueError(
            f"module_id={module_id!r} is not among config.multi_agent(policies=...). "
            f"{suggest(module_id, config.policies)}"
        )
