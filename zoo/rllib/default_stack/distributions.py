"""Action distributions for the default stack."""

import math
from functools import cached_property
from typing import Any, ClassVar, Self

import torch
from gymnasium import spaces
from torch import Tensor

from ...core.actions import Actions
from ...core.distribution import ActionDistribution
from ...spaces.parts import Space
from ..common.made_classes import remade
from ..common.versions import Distribution, TorchCategorical, TorchDiagGaussian


def distribution_class(actions: Actions) -> type:
    if isinstance(actions.space, spaces.Discrete):
        return Categorical
    if isinstance(actions.space, spaces.Box) and actions.is_rllibs:
        return TorchDiagGaussian
    return _joint_for(actions)


@remade
def _joint_for(actions: Actions) -> type:
    return type("Joint", (Joint,), {"actions": actions})


class Categorical(TorchCategorical):
    """RLlib's numbers and draws, in half the operations."""

    def __init__(self, logits: Any = None, probs: Any = None) -> None:
        self.logits, self.probs, self._one_hot = logits, probs, None
        self._logps = logits.log_softmax(-1) if probs is None else self._dist.logits

    @classmethod
    def from_logits(cls, logits: Tensor, **kwargs: Any) -> Self:
        return cls(logits, **kwargs)

    @cached_property
    def _dist(self) -> Any:
        """For all that is left to RLlib's class."""
        return self._get_torch_distribution(logits=self.logits, probs=self.probs)

    def sample(self, **kwargs: Any) -> Tensor:
        if kwargs or not self._logps.is_cpu:
            return super().sample(**kwargs)
        # This is how torch.multinomial draws, after checks that take thrice as long on a CPU.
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
        """A head of the user's may give -inf, and 0 times that is NaN."""
        return self._logps.clamp(min=torch.finfo(self._logps.dtype).min)


class Joint(Distribution):
    """The zoo's own distribution in RLlib's terms, for a Beta or an action of several parts.

    RLlib's class for Tuples and Dicts cannot act greedily on parts of different sizes, and
    takes a time axis of length 1 for part of the action.
    """

    actions: ClassVar[Actions]

    def __init__(self, own: ActionDistribution, greedy: bool = False) -> None:
        super().__init__()
        self._own, self._greedy = own, greedy

    @classmethod
    def from_logits(cls, logits: Tensor, **kwargs: Any) -> Self:
        return cls(cls.actions.distribution(logits))

    @classmethod
    def required_input_dim(cls, space: Space, **kwargs: Any) -> int:
        return cls.actions.num_outputs

    def to_deterministic(self) -> Self:
        return type(self)(self._own, greedy=True)

    def sample(self) -> Any:
        return self._own.likeliest() if self._greedy else self._own.sample()

    def rsample(self, **kwargs: Any) -> Any:
        raise NotImplementedError("This action cannot be sampled with a gradient.")

    def logp(self, value: Any, **kwargs: Any) -> Tensor:
        return self._own.log_prob(value)

    def entropy(self, **kwargs: Any) -> Tensor:
        return self._own.entropy()

    def kl(self, other: Self, **kwargs: Any) -> Tensor:
        return self._own.kl(other._own)
