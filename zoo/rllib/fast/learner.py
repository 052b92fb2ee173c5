"""PPO's learner with the fast paths."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.learner import GeneralAdvantageEstimation
from ray.rllib.core.columns import Columns
from torch import Tensor

from ..default_stack.advantages import in_minibatches
from ..default_stack.learner import ZooPPOLearner
from ..default_stack.module import FROZEN, ZooModule
from . import gate
from .metrics import SparingLogger
from .optimizers import fuse_adam, step_if_finite


class AddFrozenFeatures(ConnectorV2):
    """Runs frozen towers once a batch, and not once an epoch."""

    def __init__(self, minibatch_size: int | None = None) -> None:
        super().__init__(minibatch_size=minibatch_size)
        self._minibatch_size = minibatch_size

    def __call__(self, *, rl_module: Any, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        for module_id, columns in batch.items():
            module = rl_module[module_id].unwrapped()
            if isinstance(module, ZooModule) and module.reusable_towers():
                size = self._minibatch_size
                columns[FROZEN] = in_minibatches(module.frozen_features, columns, size)
        return batch


class QuickPPOLearner(ZooPPOLearner):
    """PPO's learner, with each of its fast paths that the gate allows."""

    def build(self) -> None:
        self._reports: dict[Any, Callable[[], Any]] = {}
        """The calls that log the latest minibatch's metrics. RLlib reports only the last's."""
        is_compiled = self.config.torch_compile_learner
        self._reports_once = gate.is_on("bare loss") and not is_compiled
        super().build()
        pipeline = self._learner_connector
        if gate.is_on("frozen features") and pipeline[GeneralAdvantageEstimation]:
            features = AddFrozenFeatures(self.config.minibatch_size)
            pipeline.insert_before(GeneralAdvantageEstimation, features)
        if gate.is_on("metrics") and not is_compiled:
            self.metrics: Any = SparingLogger(self.metrics)

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        super().configure_optimizers_for_module(module_id, config)
        fuse_adam(self, module_id)

    def compute_loss_for_module(self, *, module_id: str, **arguments: Any) -> Tensor:
        with_metrics = partial(super().compute_loss_for_module, module_id=module_id, **arguments)
        module = self.module[module_id].unwrapped()
        if not (self._reports_once and isinstance(module, ZooModule) and module.is_repeatable):
            return with_metrics()
        self._reports["loss", module_id] = with_metrics
        return self._bare_loss(module_id, module, **arguments)

    def _compute_off_policyness(self, batch: Any) -> None:
        if self._reports_once:
            self._reports["lag"] = partial(super()._compute_off_policyness, batch)
        else:
            super()._compute_off_policyness(batch)

    def after_gradient_based_update(self, **kwargs: Any) -> None:
        with torch.no_grad():
            while self._reports:
                self._reports.popitem()[1]()
        super().after_gradient_based_update(**kwargs)

    def _step_optimizers(self, gradients_dict: dict[Any, Tensor]) -> None:
        if not step_if_finite(self, gradients_dict):
            super()._step_optimizers(gradients_dict)

    def _bare_loss(
        self, module_id: str, module: ZooModule, config: Any, batch: Any, fwd_out: dict[str, Any]
    ) -> Tensor:
        """Compute PPO's loss as RLlib does, without the metrics that it logs on the way."""
        config, logits = self._config_for_loss(module_id, config), Columns.ACTION_DIST_INPUTS
        policy = module.get_train_action_dist_cls().from_logits(fwd_out[logits])
        ratios = (policy.logp(batch[Columns.ACTIONS]) - batch[Columns.ACTION_LOGP]).exp()
        clipped = ratios.clamp(1 - config.clip_param, 1 + config.clip_param)
        advantages = batch[Columns.ADVANTAGES]
        losses = -torch.minimum(advantages * ratios, advantages * clipped)
        if config.use_critic:
            values = module.compute_values(batch, fwd_out[Columns.EMBEDDINGS])
            errors = (values - batch[Columns.VALUE_TARGETS]).square()
            losses = losses + config.vf_loss_coeff * errors.clamp(0, config.vf_clip_param)
        weight = self.entropy_coeff_schedulers_per_module[module_id].get_current_value()
        if isinstance(weight, Tensor) or weight:
            losses = losses - weight * policy.entropy()
        if config.use_kl_loss:
            sampler = module.get_exploration_action_dist_cls().from_logits(batch[logits])
            losses = losses + self.curr_kl_coeffs_per_module[module_id] * sampler.kl(policy)
        if Columns.LOSS_MASK not in batch:
            return losses.mean()
        is_real = batch[Columns.LOSS_MASK]
        return losses.where(is_real, 0).sum() / is_real.sum()
