"""What DQN needs of a module."""

from typing import Any

import torch
from ray.rllib.algorithms.dqn import dqn_learner as dqn
from ray.rllib.core.columns import Columns
from ray.rllib.utils.schedules.scheduler import Scheduler
from torch import Tensor

from ...acting.selectors import epsilon_greedy
from ...core.distributed import with_zero_gradients
from ...core.policy import Step
from ...core.q_values import dqn_q_values
from ...spaces.actions import ActionLayout
from ...spaces.previous import NEXT_PREV_REWARDS, PREV_ACTIONS, PREV_REWARDS
from .off_policy import Batch, OffPolicy


class ForDQN(OffPolicy):
    """DQN's part of a module. The policy head gives Q values, or with `dueling` advantages."""

    algorithm = "DQN"
    action_kinds = "discrete actions"
    transfer_note = "The source is DQN's: its policy head gives Q values, and not logits."

    @staticmethod
    def serves(actions: ActionLayout) -> bool:
        return not actions.gaussians

    def setup(self) -> None:
        super().setup()
        self._epsilon = Scheduler(self.model_config["epsilon"], framework="torch")

    def compute_q_values(self, batch: Batch) -> dict[str, Tensor]:
        return {dqn.QF_PREDS: self._q_values(self._step(batch))}

    def compute_values(self, batch: Batch, embeddings: Tensor | None = None) -> Tensor:
        return self._q_values(self._step(batch)).amax(dim=-1)

    def forward_target(self, batch: Batch) -> dict[str, Tensor]:
        return {dqn.QF_PREDS: self._q_values(self._step(batch, network=self.target))}

    def _forward(self, batch: Batch, t: int | None = None, **kwargs: Any) -> dict[str, Any]:
        outputs = super()._forward(batch, t)
        scores = outputs[Columns.ACTION_DIST_INPUTS]
        if t is None:
            index = scores.argmax(dim=-1)
        else:
            index = epsilon_greedy(scores, float(self._epsilon.update(t)))
        return outputs | {Columns.ACTIONS: self.zoo_policy.actions.action_at(index)}

    def _forward_train(self, batch: Batch, **kwargs: Any) -> dict[str, Any]:
        self._require_trainable(batch)
        step = self._step(batch)
        q_values = self._q_values(step)
        if not self._spec.dueling:  # Nothing reads the critic.
            q_values = with_zero_gradients(q_values, self.own_network.parameters())
        following = {
            Columns.OBS: batch[Columns.NEXT_OBS],
            Columns.STATE_IN: batch.get(Columns.NEXT_STATE_IN),
            PREV_ACTIONS: batch.get(Columns.ACTIONS),
            PREV_REWARDS: batch.get(NEXT_PREV_REWARDS, batch.get(Columns.REWARDS)),
        }
        outputs = {dqn.QF_PREDS: q_values}
        with torch.no_grad():
            target_step = self._step(following, network=self.target)
            outputs[dqn.QF_TARGET_NEXT_PREDS] = self._q_values(target_step)
            if self.model_config["double_q"]:
                outputs[dqn.QF_NEXT_PREDS] = self._q_values(self._step(following))
        return outputs | self._learn_from(step, batch)

    def _q_values(self, step: Step) -> Tensor:
        return dqn_q_values(step, self._spec.dueling)
