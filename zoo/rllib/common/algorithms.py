"""The algorithms that zoo models work with, and the options that each can take."""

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

from ...core.options import Options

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

WITHOUT_MEMORY = (
    "Use PPO, APPO or IMPALA, or give the model the last few observations: wrap the environment "
    "in gymnasium.wrappers.FrameStackObservation, before any mask is added, and use zoo_fc, or "
    "zoo_impala if they are images, or zoo_auto with no `memory`."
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


def require_sequences(algorithm: str, is_set_up: bool) -> None:
    """For a model with memory."""
    if algorithm == "SAC":
        raise ValueError(f"A model with memory does not work with SAC. {WITHOUT_MEMORY}")
    if algorithm not in ON_POLICY and not is_set_up:
        raise ValueError(
            f"{algorithm} trains a model with memory only once zoo.configure(config, name) has set "
            "it up to draw sequences. If you did call that, set is_always_recurrent = True in "
            "your network's class."
        )


def require_off_policy_fit(algorithm: str, options: Options, settings: Mapping[str, Any]) -> None:
    """`settings` are the algorithm's own."""
    if algorithm in ("DQN", "SAC") and options.gate is not None:
        raise ValueError(
            f"A gate does not work with {algorithm}, which has to value idle steps too. Use PPO, "
            "APPO or IMPALA, or move the gate to the wrapper zoo.wrappers.SkipIdle(env, gate), and "
            "use zoo_fc with no gate."
        )
    if algorithm == "SAC" and options.action_settings()["distribution"]:
        raise ValueError(
            "SAC keeps its actions within their bounds by itself, with tanh: remove "
            "action_distribution='beta'."
        )
    if algorithm == "DQN" and options.critic_keys:
        raise ValueError("DQN acts on its critic, so it cannot have critic_keys. PPO and SAC can.")
    if algorithm == "DQN" and (settings["num_atoms"] > 1 or settings.get("noisy")):
        raise ValueError(
            "Zoo models serve DQN with num_atoms=1 and noisy=False; double_q and dueling work."
        )
