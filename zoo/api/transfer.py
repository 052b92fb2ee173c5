"""`zoo.transfer`."""

import logging
from typing import Any

from ..rllib.policies.opening import open_snapshots
from ..rllib.policies.updating import load_into, zoo_parameters
from ..weights.report import TransferReport

logger = logging.getLogger(__name__)


def transfer(
    source: Any, target: Any, *, source_id: str | None = None, module_id: str | None = None
) -> TransferReport:
    """Load the source's layers that fit into a zoo model, and restart its optimizer.

    The source is a checkpoint or a live object; the target is an Algorithm, a Policy or a model.
    `source_id` and `module_id` each pick one of several policies. An error changes nothing.
    """
    policy_ids = list(zoo_parameters(target, module_id))
    report = TransferReport.joined(load_into(target, open_snapshots(policy_ids, source, source_id)))
    if getattr(target, "inference_only", False):
        report.notes.append(
            "The target is for inference only. If it is an env runner's copy, training will "
            "overwrite it: pass the algorithm."
        )
    if report.skipped or report.notes:
        logger.warning("The transfer is not exact.\n%s", report)
    return report
