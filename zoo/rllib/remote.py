"""Whether this process samples for a learner elsewhere.

RLlib only logs a remote env runner's error, and restarts it. So such a runner goes on past a bad
number, which stays in its samples and stops the run when it reaches the learner.
"""

import ray
from ray.rllib.evaluation.rollout_worker import get_global_worker


def is_in_an_actor() -> bool:
    return ray.is_initialized() and ray.get_runtime_context().get_actor_id() is not None


def is_remote_worker() -> bool:
    """On the old stack."""
    return getattr(get_global_worker(), "worker_index", 0) > 0
