"""DQN's and SAC's training step, on a flat replay buffer."""

import time
from typing import Any

import torch
import tree
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.dqn import DQN
from ray.rllib.algorithms.dqn.dqn import calculate_rr_weights
from ray.rllib.algorithms.sac import SAC
from ray.rllib.connectors import learner as connectors
from ray.rllib.core import DEFAULT_AGENT_ID, DEFAULT_MODULE_ID
from ray.rllib.execution.rollout_ops import synchronous_parallel_sample  # noqa: TID251
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch  # noqa: TID251
from ray.rllib.utils import metrics as keys
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger
from ray.rllib.utils.replay_buffers import PrioritizedEpisodeReplayBuffer

from ..default_stack.connectors import AddPreviousSteps
from ..default_stack.module import ZooModule
from ..default_stack.replay import UniformReplay
from . import gate
from .metrics import LatestLogger, SparingLogger
from .off_policy import QuickOffPolicyLearner
from .replay import FlatReplay, PrioritizedFlatReplay

_DEFAULT_CONNECTORS = {
    AddPreviousSteps,
    connectors.AddObservationsFromEpisodesToBatch,
    connectors.AddNextObservationsFromEpisodesToTrainBatch,
    connectors.AddColumnsFromEpisodesToTrainBatch,
    connectors.AddTimeDimToBatchAndZeroPad,
    connectors.AddStatesFromEpisodesToBatch,
    connectors.BatchIndividualItems,
    connectors.NumpyToTensor,
}
_STEPS, _AGENT_STEPS = keys.NUM_ENV_STEPS_SAMPLED_LIFETIME, keys.NUM_AGENT_STEPS_SAMPLED_LIFETIME


def use_flat_replay(algorithm: Algorithm) -> None:
    """Give a newly built DQN or SAC the flat buffer and its step, if they can serve it.

    The config keeps RLlib's name for the buffer, since SAC refuses any other.
    """
    if not (gate.is_on("flat replay") and _is_served(algorithm)):
        return
    theirs, seed = algorithm.local_replay_buffer, algorithm.config.seed
    if isinstance(theirs, PrioritizedEpisodeReplayBuffer):
        algorithm.local_replay_buffer = PrioritizedFlatReplay(theirs.capacity, seed, theirs._alpha)
    else:
        algorithm.local_replay_buffer = FlatReplay(theirs.capacity, seed)
    algorithm.training_step = ReplayStep(algorithm)


def _is_served(algorithm: Algorithm) -> bool:
    config, buffer = algorithm.config, algorithm.local_replay_buffer
    if (
        type(algorithm) not in (DQN, SAC)
        or type(buffer) not in (UniformReplay, PrioritizedEpisodeReplayBuffer)
        or len(buffer)  # A callback has filled it.
        or config.is_multi_agent
        or config.num_learners
        or config.store_buffer_in_checkpoints
        or config.min_train_timesteps_per_iteration
    ):
        return False
    learner = algorithm.learner_group._learner
    module, steps = learner.module[DEFAULT_MODULE_ID], learner._learner_connector.connectors
    return (
        isinstance(learner, QuickOffPolicyLearner)
        and isinstance(learner.metrics, LatestLogger)
        and {type(step) for step in steps} == _DEFAULT_CONNECTORS
        and isinstance(module, ZooModule)
        and not (module.is_stateful() or module.previous_columns)
    )


class ReplayStep:
    """Samples and learns in RLlib's order, for a whole iteration, and then gathers metrics."""

    def __init__(self, algorithm: Algorithm) -> None:
        self._algorithm, self._learner = algorithm, algorithm.learner_group._learner
        self._timers = SparingLogger(algorithm.metrics)
        self._buffer_metrics = MetricsLogger(root=False)

    def __call__(self) -> None:
        algorithm, config, buffer = self._algorithm, self._algorithm.config, self._buffer
        if not isinstance(buffer, FlatReplay):  # The user has put in another since the build.
            type(algorithm).training_step(algorithm)
            return
        before = algorithm.metrics.peek((keys.ENV_RUNNER_RESULTS, _STEPS), default=0)
        counts = buffer.get_added_timesteps(), buffer.get_sampled_timesteps()
        samples, updates = calculate_rr_weights(config)
        deadline = time.time() + (config.min_time_s_per_iteration or 0)
        copies, steps = self._weight_copies(), 0
        try:
            while True:
                taken = sum(self._sample() for _ in range(samples))
                steps += taken
                if (
                    len(buffer)
                    and before + steps >= config.num_steps_sampled_before_learning_starts
                ):
                    for _ in range(updates):
                        self._update(before + steps)
                    self._send_weights(copies)
                has_enough = steps >= (config.min_sample_timesteps_per_iteration or 0)
                # With no step, the env runners have failed, and RLlib has to restore them.
                if not taken or (has_enough and time.time() >= deadline):
                    break
        finally:  # After an interrupt, the steps that were taken count too.
            self._report(*counts)

    @property
    def _buffer(self) -> Any:
        return self._algorithm.local_replay_buffer

    @property
    def _is_local(self) -> bool:
        return not self._algorithm.env_runner_group.num_remote_workers()

    def _sample(self) -> int:
        algorithm = self._algorithm
        with self._timers.log_time((keys.TIMERS, keys.ENV_RUNNER_SAMPLING_TIMER)):
            if self._is_local:
                episodes = algorithm.env_runner.sample()
            else:
                episodes, results = synchronous_parallel_sample(
                    worker_set=algorithm.env_runner_group,
                    sample_timeout_s=algorithm.config.sample_timeout_s,
                    _uses_new_env_runners=True,
                    _return_metrics=True,
                )
                algorithm.metrics.aggregate(results, key=keys.ENV_RUNNER_RESULTS)
        with self._timers.log_time((keys.TIMERS, keys.REPLAY_BUFFER_ADD_DATA_TIMER)):
            self._buffer.add(episodes)
        return sum(map(len, episodes))

    def _update(self, steps: int) -> None:
        config, buffer, learner = self._algorithm.config, self._buffer, self._learner
        size, beta = config.total_train_batch_size, config.replay_buffer_config.get("beta")
        with self._timers.log_time((keys.TIMERS, keys.REPLAY_BUFFER_SAMPLE_TIMER)):
            columns = buffer.sample(size, config.n_step, config.gamma, beta or 0.0)
        with self._timers.log_time((keys.TIMERS, keys.LEARNER_UPDATE_TIMER)):
            tensors = {name: _tensors(x, learner._device) for name, x in columns.items()}
            learner.update(
                MultiAgentBatch({DEFAULT_MODULE_ID: SampleBatch(tensors)}, size),
                timesteps={_STEPS: steps, _AGENT_STEPS: {DEFAULT_AGENT_ID: steps}},
                _no_metrics_reduce=True,
            )
        errors = learner.metrics.take((DEFAULT_MODULE_ID, keys.TD_ERROR_KEY))
        if isinstance(buffer, PrioritizedFlatReplay) and errors is not None:
            buffer.update_priorities(errors.numpy(force=True))

    def _weight_copies(self) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """Pair the tensors of the one env runner with the learner's, if a copy is all they need."""
        module = self._learner.module[DEFAULT_MODULE_ID]
        if not (gate.is_on("weight copy") and self._is_local and module.is_repeatable):
            return []
        learned = module.state_dict()
        acting = self._algorithm.env_runner.module.state_dict()
        return [(tensor, learned[name]) for name, tensor in acting.items()]

    def _send_weights(self, copies: list[tuple[torch.Tensor, torch.Tensor]]) -> None:
        algorithm = self._algorithm
        with self._timers.log_time((keys.TIMERS, keys.SYNCH_WORKER_WEIGHTS_TIMER)):
            if copies:
                for acting, learned in copies:
                    acting.copy_(learned)
                algorithm.env_runner._weights_seq_no = self._learner._weights_seq_no
            else:
                algorithm.env_runner_group.sync_weights(
                    from_worker_or_learner_group=algorithm.learner_group, inference_only=True
                )

    def _report(self, added_before: int, sampled_before: int) -> None:
        algorithm, buffer, log = self._algorithm, self._buffer, self._buffer_metrics.log_value
        if self._is_local:
            results = [algorithm.env_runner.get_metrics()]
            algorithm.metrics.aggregate(results, key=keys.ENV_RUNNER_RESULTS)
        added = buffer.get_added_timesteps() - added_before
        if sampled := buffer.get_sampled_timesteps() - sampled_before:
            algorithm.metrics.aggregate([self._learner.metrics.reduce()], key=keys.LEARNER_RESULTS)
        log(keys.NUM_ENV_STEPS_STORED, len(buffer), reduce="mean", window=1)
        log(keys.NUM_ENV_STEPS_ADDED_LIFETIME, added, reduce="lifetime_sum")
        log(_STEPS, sampled, reduce="lifetime_sum")
        algorithm.metrics.aggregate([self._buffer_metrics.reduce()], key=keys.REPLAY_BUFFER_RESULTS)


def _tensors(column: Any, device: Any) -> Any:
    if tree.is_nested(column):
        return tree.map_structure(lambda leaf: _tensors(leaf, device), column)
    return torch.from_numpy(column).to(device)
