"""The mixins and the PPO learner that a zoo model needs for a right result."""

from contextlib import ExitStack
from functools import partial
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
from ..common.adapter import zoo_policy_of
from .advantages import (
    ADVANTAGES_EVERY,
    Batches,
    Estimate,
    FreshAdvantages,
    wrap_advantage_estimation,
)
from .base import BaseModule, holds_modelv2
from .connectors import AddPreviousSteps
from .folding import FoldIdleSteps
from .learner_state import SavesWholeState
from .module import EXTRA_LOSS, EXTRA_MEANS
from .off_policy import needs_indices
from .values import ValueScaling, standardised_advantages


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


class IndexesActions:
    """A mixin for DQN's and SAC's learners, whose losses take an action for a Q value's index."""

    module: Any

    def compute_loss_for_module(self, *, module_id: str, batch: Any, **arguments: Any) -> Tensor:
        policy = zoo_policy_of(self.module[module_id].unwrapped())
        if policy and needs_indices(policy.actions):
            batch = {**batch, Columns.ACTIONS: policy.actions.index_of(batch[Columns.ACTIONS])}
        return super().compute_loss_for_module(module_id=module_id, batch=batch, **arguments)  # type: ignore[misc]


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
    """PPO's learner, which also folds idle steps, normalises values, and spares memory in GAE."""

    def build(self) -> None:
        self._value_scalings: dict[str, ValueScaling] = {}
        self._fresh_advantages: dict[str, FreshAdvantages] = {}
        super().build()
        pipeline = private.learner_pipeline.of(self)
        # Only here is gamma final: Tune may have searched over it, or the user's GAE have its own.
        estimators = pipeline[GeneralAdvantageEstimation]
        gamma = estimators[0].gamma if estimators else self.config.gamma
        pipeline.insert_after(AddPreviousSteps, FoldIdleSteps(gamma))
        wrap_advantage_estimation(pipeline, self.config.minibatch_size, self._start_batch)

    def compute_losses(self, *, fwd_out: dict[str, Any], batch: Any) -> dict[str, Any]:
        for key in self._fresh_advantages.keys() & fwd_out.keys():
            self._fresh_advantages[key].update(batch[key])
        return super().compute_losses(fwd_out=fwd_out, batch=batch)

    def after_gradient_based_update(self, **kwargs: Any) -> None:
        self._fresh_advantages = {}  # They hold the whole batch.
        super().after_gradient_based_update(**kwargs)

    def compute_loss_for_module(self, *, module_id: str, config: Any, **arguments: Any) -> Tensor:
        config = self._config_for_loss(module_id, config)
        return super().compute_loss_for_module(module_id=module_id, config=config, **arguments)

    def compute_gradients(self, loss_per_module: dict[str, Tensor], **kwargs: Any) -> Any:
        gradients = super().compute_gradients(loss_per_module, **kwargs)
        for scaling in self._value_scalings.values():
            scaling.scale_gradients()
        return gradients

    def apply_gradients(self, gradients_dict: dict[Any, Tensor]) -> None:
        with ExitStack() as undo:
            for scaling in self._value_scalings.values():
                undo.enter_context(scaling.standardised())
            self._step_optimizers(gradients_dict)

    def _step_optimizers(self, gradients_dict: dict[Any, Tensor]) -> None:
        super().apply_gradients(gradients_dict)

    def _config_for_loss(self, module_id: str, config: Any) -> Any:
        scaling = self._value_scalings.get(module_id)
        return scaling.config if scaling else config

    def _start_batch(self, batch: Batches, estimate: Estimate) -> None:
        """Fit the scale of each critic that has `normalize_values`, and plan any further GAE."""
        self._value_scalings, self._fresh_advantages = {}, {}
        for key in sorted(batch, key=str):  # Several learners pool their statistics in order.
            if key in self.module and self.should_module_be_updated(key, batch):
                policy = zoo_policy_of(self.module[key].unwrapped())
                config = self.config.get_config_for_module(key)
                if policy and policy.value_normalizer is not None:
                    self._value_scalings[key] = ValueScaling(policy, config, batch[key])
                    batch[key][Columns.ADVANTAGES] = standardised_advantages(batch[key])
                if epochs := config.learner_config_dict.get(ADVANTAGES_EVERY):
                    again = partial(self._estimate_again, estimate, key)
                    self._fresh_advantages[key] = FreshAdvantages(batch[key], epochs, again)

    def _estimate_again(self, estimate: Estimate, key: str, columns: dict[str, Any]) -> Any:
        columns = estimate({key: columns})[key]
        if key in self._value_scalings:
            columns[Columns.ADVANTAGES] = standardised_advantages(columns)
        return columns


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
