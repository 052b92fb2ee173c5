"""Carries the weights given to `configure` until the algorithm is built, and loads them then.

They travel inside the config, so a Tune trial on another machine needs no access to the source.
The built algorithm drops them, so its checkpoints neither store them nor load them again.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core import DEFAULT_MODULE_ID

from ...weights.snapshot import WeightSource
from ..policies.copies import drop_setting
from ..policies.updating import load_into, load_pretrained
from ..workers import install_replay
from .callbacks import stopped_on_error
from .remote_errors import stop_on_zoo_errors

logger = logging.getLogger(__name__)

PENDING = "_zoo_weights"


@dataclass(frozen=True, eq=False, repr=False)
class Pending:
    sources: dict[str, WeightSource]
    """By the ID of the policy that gets it."""
    fetching: Sequence[str] = ()
    """The policies that have a pretrained encoder."""

    def __repr__(self) -> str:
        policies = sorted({*self.sources, *self.fetching})
        return f"<weights for {', '.join(policies)}>"  # Tune logs the config.

    def __deepcopy__(self, memo: Any) -> "Pending":
        return self


def prepare_algorithm(algorithm: Algorithm) -> None:
    """Do the zoo's part of `on_algorithm_init`, on either stack. A second call changes nothing."""
    stop_on_zoo_errors(algorithm)
    if not (pending := getattr(algorithm.config, PENDING, None)):
        return
    with stopped_on_error(algorithm):
        load_pretrained(algorithm, pending.fetching)
        reports = load_into(algorithm, pending.sources)
    for policy_id, report in reports.items():
        # A warning, since Python shows nothing less unless the user has set up logging.
        logger.warning("Weights for %s:\n%s", policy_id, report)
    drop_setting(algorithm, PENDING)


def load_into_worker(worker: Any) -> None:
    """Load the pending weights into one old-stack worker's own policies."""
    pending = getattr(worker.config, PENDING, None) or Pending({})
    for policy_id in pending.fetching:
        load_pretrained(worker.get_policy(policy_id), [DEFAULT_MODULE_ID])
    for policy_id, source in pending.sources.items():
        load_into(worker.get_policy(policy_id), {DEFAULT_MODULE_ID: source})


class LoadWeights(RLlibCallback):
    """Prepares the algorithm before the user's callback classes see it."""

    def on_algorithm_init(self, *, algorithm: Algorithm, **kwargs: Any) -> None:
        prepare_algorithm(algorithm)


@dataclass
class OnAlgorithmInit:
    """Prepares the algorithm, and then calls the user's function, if there is one."""

    users: Callable[..., None] | None

    def __call__(self, *, algorithm: Algorithm, **kwargs: Any) -> None:
        prepare_algorithm(algorithm)
        if self.users is not None:
            self.users(algorithm=algorithm, **kwargs)
        install_replay(algorithm)
