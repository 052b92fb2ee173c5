"""Carries the weights given to `configure` until the algorithm is built.

They travel inside the config, so a Tune trial on another machine needs no access to the source.
The built algorithm drops them, so its checkpoints neither store them nor load them again.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core import DEFAULT_MODULE_ID

from ...weights.snapshot import Found
from ..policies.copies import drop_setting
from ..policies.updating import load_into, load_pretrained
from .callbacks import stopped_on_error

logger = logging.getLogger(__name__)

PENDING = "_zoo_weights"


@dataclass(frozen=True, eq=False, repr=False)
class Pending:
    sources: dict[str, Found]
    """By the ID of the policy that gets it."""
    fetching: Sequence[str] = ()
    """The policies that have a pretrained encoder."""

    def __repr__(self) -> str:
        policies = sorted({*self.sources, *self.fetching})
        return f"<weights for {', '.join(policies)}>"  # Tune logs the config.

    def __deepcopy__(self, memo: Any) -> "Pending":
        return self


def pending_sources(config: Any) -> dict[str, Found]:
    pending = getattr(config, PENDING, None)
    return pending.sources if pending else {}


def load_weights(*, algorithm: Algorithm, **kwargs: Any) -> None:
    """Load the pending weights into a new algorithm. A second call finds none."""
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
    pending = getattr(worker.config, PENDING)
    for policy_id in pending.fetching:
        load_pretrained(worker.get_policy(policy_id), [DEFAULT_MODULE_ID])
    for policy_id, source in pending.sources.items():
        load_into(worker.get_policy(policy_id), {DEFAULT_MODULE_ID: source})


class LoadWeights(RLlibCallback):
    def on_algorithm_init(self, **kwargs: Any) -> None:
        load_weights(**kwargs)
