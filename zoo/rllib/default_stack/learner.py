"""What `configure` adds to a learner."""

from typing import Any

import numpy as np
import tree
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.connectors.learner import (
    AddColumnsFromEpisodesToTrainBatch,
    GeneralAdvantageEstimation,
)
from ray.rllib.core.learner.learner import POLICY_LOSS_KEY

from ..common.versions import FoldedValueTargets, bootstraps_cut_episodes
from .base import holds_modelv2
from .connectors import AddPreviousSteps
from .folding import FoldIdleSteps
from .module import EXTRA_LOSS, EXTRA_MEANS


class RunsModulesInOrder:
    """Learners pair up their gradients and their statistics by the order in which they send them.

    RLlib lists a batch's modules in the order of a set, which differs between processes.
    """

    def _update(self, batch: dict[Any, Any], **kwargs: Any) -> Any:
        in_order = {key: batch[key] for key in sorted(batch, key=str)}
        return super()._update(in_order, **kwargs)  # type: ignore[misc]


class ZooPPOLearner(RunsModulesInOrder, PPOTorchLearner):
    def build(self) -> None:
        super().build()
        # Only here is gamma final: Tune may have been searching over it.
        self._learner_connector.insert_after(AddPreviousSteps, FoldIdleSteps(self.config.gamma))
        if self._learner_connector[GeneralAdvantageEstimation] and not bootstraps_cut_episodes():
            # Folding adds its flags of cuts, and RLlib would then add no other module's.
            self._learner_connector.insert_before(
                FoldIdleSteps, AddColumnsFromEpisodesToTrainBatch()
            )
            targets = FoldedValueTargets(self.config.gamma, self.config.lambda_)
            self._learner_connector.insert_before(GeneralAdvantageEstimation, targets)


class AddsExtraLosses:
    """Comes before any algorithm's learner among the bases."""

    metrics: Any

    def compute_losses(self, *, fwd_out: dict[str, Any], batch: Any) -> dict[str, Any]:
        losses = super().compute_losses(fwd_out=fwd_out, batch=batch)  # type: ignore[misc]
        by_optimizer = getattr(self, "_temp_losses", {})  # SAC trains on these, and not on the sum.
        for module_id, outputs in fwd_out.items():
            if EXTRA_LOSS in outputs:
                for held, key in [
                    (losses, module_id),
                    (by_optimizer, (module_id, POLICY_LOSS_KEY)),
                ]:
                    if key in held:
                        held[key] = held[key] + outputs[EXTRA_LOSS]
                self.metrics.log_dict(outputs[EXTRA_MEANS], key=module_id, window=1)
        return losses


class AddsCustomLoss:
    """The same for a ModelV2's `custom_loss` and `metrics`."""

    metrics: Any
    module: Any

    def compute_losses(self, *, fwd_out: dict[str, Any], batch: Any) -> dict[str, Any]:
        losses = super().compute_losses(fwd_out=fwd_out, batch=batch)  # type: ignore[misc]
        for key in fwd_out.keys() & losses.keys():
            if holds_modelv2(module := self.module[key].unwrapped()):
                losses[key], metrics = module.with_custom_loss(losses[key], batch[key])
                for path, value in tree.flatten_with_path(metrics):
                    if np.asarray(value).dtype.kind in "biuf":
                        self.metrics.log_value((key, "model", *path), np.mean(value), window=1)
        return losses
