"""The places in RLlib where an error about a bad number would not stop the run.

RLlib only logs a remote env runner's error, and restarts it. So such a runner leaves the number in
its samples, for the learner to find. If the thread in which APPO or IMPALA learns dies, training
hangs. So there the model notes the fault, and a callback raises it.
"""

import threading

import ray


def is_in_an_actor() -> bool:
    return ray.is_initialized() and ray.get_runtime_context().get_actor_id() is not None


def is_learner_thread() -> bool:
    return type(threading.current_thread()).__name__.endswith("LearnerThread")
