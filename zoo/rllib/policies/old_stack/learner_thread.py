"""Waits for the thread in which the old stack's APPO and IMPALA learn."""

import threading

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.execution.learner_thread import LearnerThread
from ray.rllib.execution.multi_gpu_learner_thread import MultiGPULearnerThread

from ...common.learner_thread import wait_until_drained


def wait_for_learner_thread(algorithm: Algorithm) -> None:
    """Return once it is idle. There is none yet while `on_algorithm_init` runs."""
    for thread in threading.enumerate():
        if not isinstance(thread, LearnerThread) or thread.local_worker is not algorithm.env_runner:
            continue
        if isinstance(thread, MultiGPULearnerThread):  # Other threads load its batches.
            wait_until_drained(thread, thread.inqueue, algorithm.config.num_gpu_loader_threads)
            wait_until_drained(thread, thread.ready_tower_stacks)
        else:
            wait_until_drained(thread, thread.inqueue)
