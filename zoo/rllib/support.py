"""Which algorithms, stacks and options work together."""

from collections.abc import Mapping
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.bc import BCConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.algorithms.marwil import MARWILConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig

from ..options import Options
from ..suggestions import suggest

ALGORITHMS = {
    "PPO": PPOConfig,
    "APPO": APPOConfig,
    "IMPALA": IMPALAConfig,
    "DQN": DQNConfig,
    "SAC": SACConfig,
    "BC": BCConfig,
    "MARWIL": MARWILConfig,
}
ON_POLICY = ("PPO", "APPO", "IMPALA")
IMITATING = ("BC", "MARWIL")

_OLD_STACK_LINE = (
    "config.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)"
)


def algorithm_of(config: AlgorithmConfig) -> str:
    # A user's subclass of a config counts as that config. RLlib's, such as CQL's, does not.
    own = next(cls for cls in type(config).__mro__ if cls.__module__.startswith("ray."))
    for name, config_class in ALGORITHMS.items():
        if own is config_class:
            return name
    raise ValueError(
        f"Zoo models do not work with {type(config).__name__}. They work with "
        f"{', '.join(ALGORITHMS)}."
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


def require_off_policy_fit(
    algorithm: str, options: Options, settings: Mapping[str, Any], has_memory: bool
) -> None:
    """`settings` are the algorithm's own."""
    if algorithm in ON_POLICY:
        return
    if has_memory:
        raise ValueError(
            f"A model with memory does not work with {algorithm}. Use it with PPO, APPO or "
            f"IMPALA, or give {algorithm} the last few observations: wrap the environment in "
            "gymnasium.wrappers.FrameStackObservation, before any mask is added, and use zoo_fc, "
            "or zoo_impala if they are images."
        )
    if algorithm in ("DQN", "SAC") and options.gate is not None:
        raise ValueError(
            f"A gate does not work with {algorithm}, which has to value idle steps too. Use PPO, "
            "APPO or IMPALA, or move the gate to the wrapper zoo.wrappers.SkipIdle(env, gate), and "
            "use zoo_fc with no gate."
        )
    if algorithm == "DQN" and options.critic_keys:
        raise ValueError("DQN acts on its critic, so it cannot have critic_keys. PPO and SAC can.")
    if algorithm == "DQN" and (settings["num_atoms"] > 1 or settings.get("noisy")):
        raise ValueError(
            "Zoo models serve DQN with num_atoms=1 and noisy=False; double_q and dueling work."
        )
