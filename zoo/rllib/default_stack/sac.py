"""What SAC needs of a module."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, ClassVar, Self

import torch
from gymnasium import spaces
from ray.rllib.algorithms.sac import sac_learner as sac
from ray.rllib.core.columns import Columns
from torch import Tensor, nn
from torch.distributions import TanhTransform

from ...core.network import Network
from ...core.q_values import SACCritics, lowest
from ...spaces.actions import ILLEGAL_LOGIT, ActionLayout
from ...spaces.flat_actions import is_continuous
from ..common.made_classes import class_factory
from ..common.versions import TorchDeterministic, TorchSquashedGaussian, require_discrete_sac
from .off_policy import Batch, OffPolicy

_POLICY_HEADS = "policy_head", "extra_head"


class SquashedGaussian(TorchSquashedGaussian):
    @classmethod
    def from_logits(cls, logits: Tensor, **kwargs: Any) -> Self:
        normal = TorchSquashedGaussian.from_logits(logits)._dist
        return cls(normal.loc, normal.scale, **kwargs)

    def to_deterministic(self) -> Any:
        """Return the squashed mean. RLlib's own version leaves out the tanh."""
        return TorchDeterministic(loc=self.loc.tanh())

    def rsample_with_logp(self) -> tuple[Tensor, Tensor]:
        """Return an action with a gradient, and its log-probability, exact on a bound too."""
        raw = self._dist.rsample()
        action = raw.tanh()
        stretch = TanhTransform().log_abs_det_jacobian(raw, action)  # type: ignore[no-untyped-call]
        return action, (self._dist.log_prob(raw) - stretch).sum(-1)


class ShapedGaussian(SquashedGaussian):
    """Gives actions in the `shape` of a Box that has no axis, or several."""

    shape: ClassVar[tuple[int, ...]]

    def sample(self, **kwargs: Any) -> Tensor:
        return self._shaped(super().sample(**kwargs))

    def to_deterministic(self) -> Any:
        return TorchDeterministic(loc=self._shaped(self.loc.tanh()))

    def logp(self, value: Tensor, **kwargs: Any) -> Tensor:
        return super().logp(value.reshape(self.loc.shape), **kwargs)

    def _shaped(self, actions: Tensor) -> Tensor:
        return actions.reshape((*actions.shape[:-1], *self.shape))


@class_factory
def _in_shape(shape: tuple[int, ...]) -> Any:
    return type("ShapedGaussian", (ShapedGaussian,), {"shape": shape})


class ForSAC(OffPolicy):
    """SAC's part of a module. The critic becomes a Q network, and with `twin_q` there are two."""

    algorithm = "SAC"
    action_kinds = "a Discrete or a Box of floats"
    transfer_note = "The source is SAC's: its critic gives Q values, and tanh squashes its means."

    # The learner has an optimizer for each pair of these.
    pi_encoder = property(lambda self: self.actor)
    pi = property(lambda self: nn.ModuleList(self._policy_heads()))
    qf_encoder = property(lambda self: self.critic)
    qf = property(lambda self: self.value_head)
    qf_twin_encoder = property(lambda self: self.twin_critic)
    qf_twin = property(lambda self: self.twin_value_head)

    @staticmethod
    def serves(actions: ActionLayout) -> bool:
        return isinstance(actions.space, spaces.Discrete) or is_continuous(actions.space)

    def setup(self) -> None:
        super().setup()
        if self._is_discrete:
            require_discrete_sac()
        elif len(shape := self.action_space.shape) == 1:
            self.action_dist_cls = SquashedGaussian
        else:
            self.action_dist_cls = _in_shape(shape)

    def compute_q_values(self, batch: Batch) -> Tensor:
        x = self._step(batch).x
        return lowest(self._critics.q_values(self.own_network, x, batch.get(Columns.ACTIONS)))

    def compute_values(self, batch: Batch, embeddings: Tensor | None = None) -> Tensor:
        """Return the Q value of the most probable action."""
        logits = self._forward(batch)[Columns.ACTION_DIST_INPUTS]
        actions = (
            self.get_inference_action_dist_cls().from_logits(logits).to_deterministic().sample()
        )
        return self._critics.value_of(self.zoo_policy, self._step(batch).x, actions)

    def forward_target(self, batch: Batch) -> Tensor:
        x = self._step(batch).x
        return lowest(self._critics.q_values(self.target, x, batch.get(Columns.ACTIONS)))

    def _forward_train(self, batch: Batch, **kwargs: Any) -> dict[str, Any]:
        self._require_trainable(batch)
        network, step = self.own_network, self._step(batch)
        x, logits = step.x, step.logits()
        q_values = self._critics.q_values(network, x, batch[Columns.ACTIONS])
        # Each has a loss of its own, which needs a gradient even if its layers are all frozen.
        for output in (logits, *q_values):
            output.requires_grad_()
        outputs = {sac.QF_PREDS: q_values[0], sac.QF_TWIN_PREDS: q_values[-1]}
        with torch.no_grad():
            following = {Columns.OBS: batch[Columns.NEXT_OBS]}
            next_logits = self._forward(following)[Columns.ACTION_DIST_INPUTS]
            if self._is_discrete:
                outputs[sac.ACTION_PROBS_NEXT], outputs[sac.ACTION_LOG_PROBS_NEXT] = (
                    _probs_and_logs(next_logits)
                )
            else:
                next_draw = SquashedGaussian.from_logits(next_logits).rsample_with_logp()
                following[Columns.ACTIONS], outputs["logp_next_resampled"] = next_draw
            outputs["q_target_next"] = self.forward_target(following)
        if self._is_discrete:
            outputs[sac.ACTION_PROBS], outputs[sac.ACTION_LOG_PROBS] = _probs_and_logs(logits)
        else:
            distribution = SquashedGaussian.from_logits(logits)
            actions, outputs["logp_resampled"] = distribution.rsample_with_logp()
            outputs["q_curr"] = lowest(self._critics.q_values(network, x, actions, trains=False))
        return outputs | self._learn_from(step, batch)

    @property
    def _is_discrete(self) -> bool:
        return isinstance(self.action_space, spaces.Discrete)

    @cached_property
    def _critics(self) -> SACCritics:
        return SACCritics(self.action_space, self._spec.twin_q)

    def _policy_heads(self) -> list[nn.Module]:
        return [layer for name, layer in self.named_children() if name in _POLICY_HEADS]

    def _policy_loss_parameters(self) -> Iterable[Tensor]:
        """Leave out the critics: DDP lets only one of SAC's backward passes reach each."""
        for name, layer in self.own_network.named_children():
            if name.removeprefix("twin_") not in ("critic", "value_head"):
                yield from layer.parameters()

    def _extend(self, network: Network) -> None:
        self._critics.add_to(network)


def _probs_and_logs(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return probabilities and their logs. An illegal action's is 0, as RLlib logs the mean."""
    logs = logits.log_softmax(dim=-1)
    return logs.exp(), logs.masked_fill(logits == ILLEGAL_LOGIT, 0)
