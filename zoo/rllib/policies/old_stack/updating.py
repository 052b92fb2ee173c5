"""Changes the zoo model in a policy, with its optimizer, its filter and its config."""

import threading
from collections.abc import Collection
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.connectors.agent.synced_filter import SyncedFilterAgentConnector
from ray.rllib.execution.learner_thread import LearnerThread
from ray.rllib.execution.multi_gpu_learner_thread import MultiGPULearnerThread
from ray.rllib.policy.policy import Policy

from ....weights.fitting import Fit
from ...common.learner_thread import wait_until_drained
from ...common.model_config import ZOO_OPTIONS
from ...common.tf_variables import restart_optimizer, session_of
from ..filters import set_statistics


def load_policy(fit: Fit, policy: Policy) -> None:
    with session_of(policy):
        for model in _copies(policy):
            model.load_weights(fit.weights)
        for optimizer in policy._optimizers:
            if policy.framework == "torch":
                optimizer.state.clear()
            else:
                restart_optimizer(optimizer)
    if fit.filters:
        [connector] = policy.agent_connectors[SyncedFilterAgentConnector]
        live_filter, trained = connector.filter, fit.filters[None]
        set_statistics(live_filter, trained)
        live_filter.demean, live_filter.destd, live_filter.clip = (
            trained.centres,
            trained.scales,
            trained.clip,
        )


def freeze_policy(frozen: Collection[str], policy: Policy) -> None:
    for model in getattr(policy, "model_gpu_towers", [policy.model]):
        model.set_frozen(frozen)
    policy.config["model"][ZOO_OPTIONS] = policy.model.model_config[ZOO_OPTIONS]
    if vars(policy).pop("_learn_on_batch_helper", None):  # A trace of the update as it was.
        policy._traced_learn_on_batch_helper = False
        policy._re_trace_counter = 0


def wait_for_learner_thread(algorithm: Algorithm) -> None:
    """Wait until APPO's or IMPALA's learner thread is idle.

    There is none yet while `on_algorithm_init` runs.
    """
    for thread in threading.enumerate():
        if not isinstance(thread, LearnerThread) or thread.local_worker is not algorithm.env_runner:
            continue
        if isinstance(thread, MultiGPULearnerThread):  # Other threads load its batches.
            wait_until_drained(thread, thread.inqueue, algorithm.config.num_gpu_loader_threads)
            wait_until_drained(thread, thread.ready_tower_stacks)
        else:
            wait_until_drained(thread, thread.inqueue)


def _copies(policy: Policy) -> list[Any]:
    """List a policy's model on each device, and their target networks."""
    if policy.framework == "torch":
        return [*policy.model_gpu_towers, *getattr(policy, "target_models", {}).values()]
    return [model for model in (policy.model, getattr(policy, "target_model", None)) if model]
