"""The places in RLlib where an error about a faulty batch would not stop the run.

If the thread in which APPO or IMPALA learns dies, training hangs. So there a model defers the
error, and a callback raises it. Without `configure`, RLlib also only logs a remote env runner's
error. So such a runner leaves the fault in its samples, for the learner to find.
"""

import threading

import ray


def is_in_an_actor() -> bool:
    return ray.is_initialized() and ray.get_runtime_context().get_actor_id() is not None


def is_learner_thread() -> bool:
    return type(threading.current_thread()).__name__.endswith("LearnerThread")
