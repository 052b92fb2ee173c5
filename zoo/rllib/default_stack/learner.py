"""The mixins and the PPO learner that a zoo model needs for a right result."""

from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.algorithms.sac.torch.sac_torch_learner import SACTorchLearner
from ray.rllib.connectors.learner import GeneralAdvantageEstimation
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner import POLICY_LOSS_KEY
from torch import Tensor

from ..common import private
from .advantages import wrap_advantage_estimation
from .base import BaseModule, holds_modelv2
from .connectors import AddPreviousSteps
from .folding import FoldIdleSteps
from .learner_state import SavesWholeState
from .module import EXTRA_LOSS, EXTRA_MEANS


class RunsModulesInOrder:
    """A mixin for any learner that runs a batch's modules in the same order in every process.

    Learners pair up their gradients and their statistics by the order in which they send them.
    RLlib lists the modules in the order of a set, which differs between processes.
    """

    def __init__(self, **kwargs: Any) -> None:
        private.update.of(super())  # If RLlib renamed it, nothing would call ours.
        super().__init__(**kwargs)

    def _update(self, batch: dict[Any, Any], **kwargs: Any) -> Any:
        in_order = {key: batch[key] for key in sorted(batch, key=str)}
        return private.update.of(super())(in_order, **kwargs)


class RunsBackwardInOrder:
    """A mixin for SAC's learner that runs the modules' backward passes in a fixed order."""

    def compute_gradients(self, loss_per_module: dict[str, Tensor], **kwargs: Any) -> Any:
        losses = private.sac_losses.of(self)
        gradients: dict[Any, Tensor] = {}
        for module_id in sorted(loss_per_module, key=str):
            private.sac_losses.set(self, {k: x for k, x in losses.items() if k[0] == module_id})
            one_loss = {module_id: loss_per_module[module_id]}
            gradients |= super().compute_gradients(one_loss, **kwargs)  # type: ignore[misc]
        return gradients


class BootstrapsCutEpisodes:
    """A mixin for APPO's and IMPALA's learners that lets a cut episode go on at its last value.

    RLlib gives each episode one more step, with no reward and no future. V-trace carries that
    step's error back, and so cancels the value that the step was added to lend.
    """

    module: Any

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: Any, fwd_out: dict[str, Any]
    ) -> Tensor:
        if isinstance(module := self.module[module_id].unwrapped(), BaseModule):
            with torch.no_grad():
                values = module.compute_values(batch, fwd_out.get(Columns.EMBEDDINGS))
            batch = batch.copy(shallow=True)
            # A step whose reward is its own value has no error.
            is_real = batch[Columns.LOSS_MASK].bool()
            batch[Columns.REWARDS] = batch[Columns.REWARDS].where(is_real, values.detach())
        return super().compute_loss_for_module(  # type: ignore[misc]
            module_id=module_id, config=config, batch=batch, fwd_out=fwd_out
        )


class ZooPPOLearner(SavesWholeState, RunsModulesInOrder, PPOTorchLearner):
    """PPO's learner, which also folds idle steps, and computes values one minibatch at a time."""

    def build(self) -> None:
        super().build()
        pipeline = private.learner_pipeline.of(self)
        # Only here is gamma final: Tune may have searched over it, or the user's GAE have its own.
        estimators = pipeline[GeneralAdvantageEstimation]
        gamma = estimators[0].gamma if estimators else self.config.gamma
        pipeline.insert_after(AddPreviousSteps, FoldIdleSteps(gamma))
        wrap_advantage_estimation(pipeline, self.config.minibatch_size)


class AddsExtraLosses:
    """A mixin for any algorithm's learner that adds a network's extra losses, and logs them."""

    metrics: Any

    def compute_losses(self, *, fwd_out: dict[str, Any], batch: Any) -> dict[str, Any]:
        losses = super().compute_losses(fwd_out=fwd_out, batch=batch)  # type: ignore[misc]
        for module_id, outputs in fwd_out.items():
            if EXTRA_LOSS in outputs and module_id in losses:
                losses[module_id] = losses[module_id] + outputs[EXTRA_LOSS]
                if isinstance(self, SACTorchLearner):  # It trains on these, and not on the sum.
                    parts, key = private.sac_losses.of(self), (module_id, POLICY_LOSS_KEY)
                    parts[key] = parts[key] + outputs[EXTRA_LOSS]
                self.metrics.log_dict(outputs[EXTRA_MEANS], key=module_id, window=1)
        return losses


class AddsCustomLoss:
    """A mixin for any learner that adds a ModelV2's `custom_loss`, and logs its `metrics`."""

    metrics: Any
    module: Any

    def compute_losses(self, *, fwd_out: dict[str, Any], batch: Any) -> dict[str, Any]:
        losses = super().compute_losses(fwd_out=fwd_out, batch=batch)  # type: ignore[misc]
        for key in sorted(fwd_out.keys() & losses.keys(), key=str):
            if holds_modelv2(module := self.module[key].unwrapped()):
                losses[key], metrics = module.with_custom_loss(losses[key], batch[key])
                for path, value in tree.flatten_with_path(metrics):
                    if np.asarray(value).dtype.kind in "biuf":
                        self.metrics.log_value((key, "model", *path), np.mean(value), window=1)
        return losses
