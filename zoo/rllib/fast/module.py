"""The fast paths inside a zoo model's RLModule, which need no `zoo.configure`."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from ..common.versions import TorchCategorical, TorchRLModule
from . import gate


class SkipsModeSwitches(TorchRLModule):
    """Leaves a module in its mode if no layer acts otherwise in training than in evaluation.

    RLlib switches every layer's mode at every call, which takes longer than a small network's pass.
    """

    is_repeatable: bool

    def forward_inference(self, batch: Mapping[str, Any], **kwargs: Any) -> dict[str, Any]:
        if self.is_repeatable and gate.is_on("mode switches"):
            return self._forward_inference(batch, **kwargs)
        return super().forward_inference(batch, **kwargs)

    def forward_exploration(self, batch: Mapping[str, Any], **kwargs: Any) -> dict[str, Any]:
        if self.is_repeatable and gate.is_on("mode switches"):
            return self._forward_exploration(batch, **kwargs)
        return super().forward_exploration(batch, **kwargs)

    def forward_train(self, batch: Mapping[str, Any], **kwargs: Any) -> dict[str, Any]:
        is_ready = self.training and not self.inference_only
        if is_ready and self.is_repeatable and gate.is_on("mode switches"):
            return self._forward_train(batch, **kwargs)
        return super().forward_train(batch, **kwargs)


def categorical_class() -> type:
    """Return the distribution for a Discrete action."""
    return Categorical if gate.is_on("categorical") else TorchCategorical


class Categorical(TorchCategorical):
    """Gives the same numbers and samples as RLlib's class, in half the operations."""

    def __init__(self, logits: Any = None, probs: Any = None) -> None:
        self.logits, self.probs, self._one_hot = logits, probs, None
        self._logps = logits.log_softmax(-1) if probs is None else self._dist.logits

    @classmethod
    def from_logits(cls, logits: Tensor, **kwargs: Any) -> Self:
        return cls(logits, **kwargs)

    @cached_property
    def _dist(self) -> Any:
        """Torch's distribution, made only when a method of RLlib's class needs it."""
        return self._get_torch_distribution(logits=self.logits, probs=self.probs)

    def sample(self, **kwargs: Any) -> Tensor:
        if kwargs or not self._logps.is_cpu:
            return super().sample(**kwargs)
        # This is how torch.multinomial samples, after checks that take thrice as long on a CPU.
        noise = torch.empty_like(self._logps).exponential_()
        best, actions = (self._logps.detach().exp() / noise).max(-1)
        return super().sample() if math.isnan(best.sum()) else actions

    def logp(self, value: Tensor, **kwargs: Any) -> Tensor:
        if value.shape != self._logps.shape[:-1]:
            return super().logp(value, **kwargs)
        return self._logps.gather(-1, value.long().unsqueeze(-1)).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self._logps.exp() * self._finite_logps).sum(-1)

    def kl(self, other: Any) -> Tensor:
        if not isinstance(other, Categorical):
            return super().kl(other)
        return (self._logps.exp() * (self._finite_logps - other._finite_logps)).sum(-1)

    @cached_property
    def _finite_logps(self) -> Tensor:
        """The log-probabilities without -inf, which a user's head may give. 0 times it is NaN."""
        return self._logps.clamp(min=torch.finfo(self._logps.dtype).min)
