"""Chooses the classes of the env runners and learners that serve zoo models on the default stack.

The choice does not depend on which fast paths are on, since a checkpoint stores it.
"""

from collections.abc import Iterable

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.dqn.torch.dqn_torch_learner import DQNTorchLearner
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.algorithms.sac.torch.sac_torch_learner import SACTorchLearner
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.offline.offline_env_runner import OfflineSingleAgentEnvRunner

from .common.made_classes import with_mixin
from .common.versions import GivesModelConfig, env_runners_get_model_config
from .default_stack.env_runner import EnvRunnerFixes
from .default_stack.learner import (
    BootstrapsCutEpisodes,
    IndexesActions,
    RunsBackwardInOrder,
    RunsModulesInOrder,
    ZooPPOLearner,
)
from .default_stack.learner_state import SavesWholeState
from .default_stack.replay import mend_replay
from .fast.env_runner import ZooEnvRunner, ZooMultiAgentEnvRunner
from .fast.learner import QuickPPOLearner
from .fast.off_policy import QuickOffPolicyLearner
from .fast.replay_step import use_flat_replay

_ALGORITHM_MIXINS: dict[str, list[type]] = {
    "APPO": [BootstrapsCutEpisodes],
    "IMPALA": [BootstrapsCutEpisodes],
    "DQN": [IndexesActions],
    "SAC": [RunsBackwardInOrder, IndexesActions],
}


def env_runner_class(config: AlgorithmConfig) -> type | None:
    """Return the zoo's env runner in place of RLlib's default, or the user's with our fixes."""
    chosen = config.env_runner_cls
    if chosen in (None, ZooEnvRunner, ZooMultiAgentEnvRunner):
        if not config.output:
            return ZooMultiAgentEnvRunner if config.is_multi_agent else ZooEnvRunner
        if config.is_multi_agent:
            return None  # RLlib then says that it cannot record several agents.
        chosen = OfflineSingleAgentEnvRunner
    if not (config.is_multi_agent or env_runners_get_model_config()):
        chosen = with_mixin(chosen, GivesModelConfig)
    if issubclass(chosen, SingleAgentEnvRunner | MultiAgentEnvRunner):
        chosen = with_mixin(chosen, EnvRunnerFixes)
    return chosen


def learner_class(config: AlgorithmConfig, algorithm: str, mixins: Iterable[type] = ()) -> type:
    """Return the config's learner class, with our fixes and the mixins that its models ask for."""
    chosen = _ppo_learner(config.learner_class) if algorithm == "PPO" else config.learner_class
    if chosen in (DQNTorchLearner, SACTorchLearner):
        chosen = with_mixin(chosen, QuickOffPolicyLearner)
    fixes = [SavesWholeState, RunsModulesInOrder, *_ALGORITHM_MIXINS.get(algorithm, [])]
    for mixin in [*fixes, *mixins]:
        chosen = with_mixin(chosen, mixin)
    return chosen


def install_replay(algorithm: Algorithm) -> None:
    """Give a built algorithm the zoo's replay buffer in place of RLlib's, which no setting can."""
    mend_replay(algorithm)
    use_flat_replay(algorithm)


def _ppo_learner(given: type) -> type:
    """Extend a PPO learner class. A user's gets no fast path, as it may rely on RLlib's code."""
    if given is PPOTorchLearner:
        return QuickPPOLearner
    if issubclass(given, ZooPPOLearner):
        return given
    if not issubclass(given, PPOTorchLearner):
        raise ValueError(
            f"zoo.configure would have to replace your learner class {given.__name__}. "
            "Make it a subclass of PPOTorchLearner, which the zoo can extend."
        )
    return type(given.__name__, (given, ZooPPOLearner), {"__module__": given.__module__})
