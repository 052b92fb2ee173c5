"""Changes the weights of a built model, or which of them train."""

import logging
from collections.abc import Callable
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm

from .rllib.install import record_freeze
from .rllib.live import map_models
from .rllib.sources import pick, snapshots_for
from .rllib.targets import freeze_in, load_into, zoo_parameters
from .weights.freezing import Layers, frozen_with, select
from .weights.report import TransferReport

logger = logging.getLogger(__name__)


def transfer(
    source: Any, target: Any, *, source_id: str | None = None, module_id: str | None = None
) -> TransferReport:
    """Load the source's layers that fit into a zoo model, and restart its optimizer.

    The source is a checkpoint or a live object; the target is an Algorithm, a Policy or a model.
    `source_id` and `module_id` each pick one of several policies. An error changes nothing.
    """
    policy_ids = list(_models(target, module_id))
    report = TransferReport.joined(load_into(target, snapshots_for(policy_ids, source, source_id)))
    if getattr(target, "inference_only", False):
        report.notes.append(
            "The target is for inference only. If it is an env runner's copy, training will "
            "overwrite it: pass the algorithm."
        )
    if report.skipped or report.notes:
        logger.warning("The transfer is not exact.\n%s", report)
    return report


def freeze(target: Any, layers: Layers, *, module_id: str | None = None) -> None:
    """Stop these layers from training, in every zoo model of the target or in `module_id`'s."""
    _change(target, module_id, lambda names, frozen: frozen_with(names, frozen, layers))


def unfreeze(target: Any, layers: Layers = "*", *, module_id: str | None = None) -> None:
    """Let these layers train again, in every zoo model of the target or in `module_id`'s."""
    _change(target, module_id, lambda names, frozen: frozen - select(names, layers))


def _models(target: Any, module_id: str | None) -> dict[str, tuple[list[str], set[str]]]:
    models = zoo_parameters(target)
    if module_id is None:
        return models
    if module_id not in models and module_id in map_models(target, lambda model: None):
        raise ValueError(
            f"The policy {module_id!r} has no zoo model. These have one: {', '.join(models)}."
        )
    return {module_id: pick(models, module_id, "module_id")}


def _change(
    target: Any, module_id: str | None, choose: Callable[[list[str], set[str]], set[str]]
) -> None:
    models = _models(target, module_id)
    # Every model's globs are checked before any model changes.
    for policy_id, frozen in {key: choose(*names) for key, names in models.items()}.items():
        freeze_in(target, policy_id, frozen)
        if isinstance(target, Algorithm):
            record_freeze(target, policy_id)
