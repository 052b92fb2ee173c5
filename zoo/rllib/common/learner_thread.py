"""Waits for the thread in which APPO and IMPALA go on learning after `train()` returns.

RLlib has no call for that. The thread is done once it asks its queue for a batch, and gets none.
"""

import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from queue import Queue
from threading import Event, Thread, current_thread
from typing import Any

from ray.rllib.algorithms.impala.impala_learner import IMPALALearner

from . import private

_TIMEOUT_S = 120


def wait_until_idle(learner: Any) -> None:
    """Return once a learner of the default stack has learned from every batch that it was given."""
    if not isinstance(learner, IMPALALearner):
        return
    thread, config = private.learner_thread.of(learner), learner.config
    if config.num_gpus_per_learner > 0:
        to_load = private.gpu_loader_queue.of(learner)
        wait_until_drained(thread, to_load, readers=config.num_gpu_loader_threads)
    batches = private.batch_queue.of(thread)
    if isinstance(batches, Queue):
        wait_until_drained(thread, batches)
    else:
        _wait_for_an_empty_poll(thread, batches)


def wait_until_drained(thread: Thread, queue: Queue[Any], readers: int = 1) -> None:
    """Return once the queue is empty and all its readers wait on it, or the thread has ended."""

    def is_drained() -> bool:
        with queue.mutex:
            waiting = queue.not_empty._waiters  # type: ignore[attr-defined]
            return not queue.queue and len(waiting) >= readers

    _wait(thread, is_drained)


def _wait_for_an_empty_poll(thread: Thread, batches: Any) -> None:
    """Wait until the thread finds APPO's circular buffer, or an older IMPALA's deque, empty."""
    found_empty, kind = Event(), type(batches)

    def length(_: Any) -> int:
        count = kind.__len__(batches)
        if not count and current_thread() is thread:
            found_empty.set()
        return count

    with ExitStack() as undo:
        if kind is deque:  # Its class cannot change, but the thread looks it up at each poll.
            watched = type("Watched", (), {"__len__": length, "popleft": batches.popleft})
            private.batch_queue.set(thread, watched())
            undo.callback(private.batch_queue.set, thread, batches)
        else:
            batches.__class__ = type(kind.__name__, (kind,), {"__len__": length})
            undo.callback(setattr, batches, "__class__", kind)
        _wait(thread, found_empty.is_set)


def _wait(thread: Thread, is_done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _TIMEOUT_S
    while thread.is_alive() and not is_done():
        if time.monotonic() > deadline:
            raise TimeoutError("The learner is still working through its queue. Try again.")
        time.sleep(0.005)
