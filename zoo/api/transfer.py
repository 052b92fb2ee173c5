"""`zoo.transfer`."""

import logging
from typing import Any

from ..rllib.policies.opening import open_snapshots
from ..rllib.policies.updating import load_into, zoo_parameters
from ..weights.report import TransferReport

logger = logging.getLogger(__name__)


def transfer(
    source: Any,
    target: Any,
    *,
    source_id: str | None = None,
    module_id: str | None = None,
    trust: bool = False,
) -> TransferReport:
    """Load the source's layers that fit into a zoo model or your own, and restart its optimizer.

    An error changes nothing. The report says which layers were loaded, and which were not.

    Args:
        source: A checkpoint, a policy file, a live object, bare weights, or a `zoo.Source`.
        target: An Algorithm, a Policy or a model.
        source_id: Which of the source's policies.
        module_id: Which of the target's policies.
        trust: Whether a checkpoint may run the code that came with it.
    """
    policy_ids = list(zoo_parameters(target, module_id))
    sources = open_snapshots(policy_ids, source, source_id, trust)
    report = TransferReport.joined(load_into(target, sources))
    if getattr(target, "inference_only", False):
        report.notes.append(
            "The target is for inference only. If it is an env runner's copy, training will "
            "overwrite it: pass the algorithm."
        )
    if report.skipped or report.notes:
        logger.warning("The transfer is not exact.\n%s", report)
    return report
