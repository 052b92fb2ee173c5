"""The distribution of one factor of an action: the interface, choices, and a Gaussian."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor, distributions, nn

from ..layers.dense import Dense, FreeLogStdHead
from ..spaces.actions import FIXED_LOGIT, ILLEGAL_LOGIT, LOG_STD_LIMIT, BoxOutputs


class FactorDistribution(BoxOutputs):
    """A batch of distributions, each given by one row of a policy's outputs.

    A subclass writes `as_torch`, `mode` and `outputs_for`. If its outputs are not laid out as a
    Gaussian's, it also writes `num_outputs` and `limits`. One line in `DISTRIBUTIONS` names it.
    """

    def __init__(self, outputs: Tensor, bounds: Any = None) -> None:
        self.outputs, self.bounds = outputs, bounds

    @classmethod
    def bounds_for(cls, box: spaces.Box, is_rescaled: bool) -> Any:
        """Return the constructor's `bounds`, if the draws depend on the Box's.

        `is_rescaled` says whether RLlib will map draws from between -1 and 1 onto the Box.
        """
        return None

    @classmethod
    def make_head(cls, in_features: int, num_outputs: int, gain: float, options: Any) -> nn.Module:
        """Build the layer that gives the outputs, for an action space that is one such factor."""
        return Dense(in_features, num_outputs, gain)

    @classmethod
    def outputs_for(cls, value: NDArray[Any], width: int) -> NDArray[Any]:
        """Return `width` outputs that make this value certain, for a gate's idle action."""
        raise NotImplementedError

    def as_torch(self) -> distributions.Distribution:
        """Build the torch distribution, whose event is the whole factor."""
        raise NotImplementedError

    def mode(self) -> Tensor:
        """Return the greedy action."""
        raise NotImplementedError

    def sample(self) -> Tensor:
        return self._torch.sample()

    def log_prob(self, action: Tensor) -> Tensor:
        return self._torch.log_prob(action)

    def entropy(self) -> Tensor:
        return self._torch.entropy()

    def kl(self, other: Self) -> Tensor:
        return distributions.kl_divergence(self._torch, other._torch)

    @cached_property
    def _torch(self) -> Any:
        return self.as_torch()


class Categorical(FactorDistribution):
    """A choice, whose outputs are its logits."""

    @classmethod
    def outputs_for(cls, value: NDArray[Any], width: int) -> NDArray[Any]:
        return np.where(np.arange(width) == value, 0, ILLEGAL_LOGIT)

    def as_torch(self) -> distributions.Distribution:
        return distributions.Categorical(logits=self.outputs, validate_args=False)

    def mode(self) -> Tensor:
        return self.outputs.argmax(-1)

    @property
    def probs(self) -> Tensor:
        return self._torch.probs

    def kl(self, other: Self) -> Tensor:
        # Torch's own is infinite where the other's probability has underflowed.
        return (self.probs * (self._torch.logits - other._torch.logits)).sum(-1)


class Choices:
    """Many independent choices at once. The logits' last two axes are the value and the choice."""

    def __init__(self, logits: Tensor) -> None:
        self._logits = logits

    def sample(self) -> Tensor:
        noise = torch.empty_like(self._logits).exponential_()
        return (self._probs.detach() / noise).max(-2).indices

    def mode(self) -> Tensor:
        return self._logits.argmax(-2)

    def log_prob(self, indices: Tensor) -> Tensor:
        terms = self._logps.gather(-2, indices[..., None, :]).squeeze(-2)
        return terms.masked_fill(self._logits.detach().amax(-2) == FIXED_LOGIT, 0).sum(-1)

    def entropy(self) -> Tensor:
        return -(self._probs * self._logps).sum((-2, -1))

    def kl(self, other: Self) -> Tensor:
        return (self._probs * (self._logps - other._logps)).sum((-2, -1))

    @cached_property
    def _logps(self) -> Tensor:
        # A user's head may give -inf, and 0 times that is NaN.
        return self._logits.log_softmax(-2).clamp(min=torch.finfo(self._logits.dtype).min)

    @cached_property
    def _probs(self) -> Tensor:
        return self._logits.softmax(-2)


class ByNumber(FactorDistribution):
    """Independent numbers, whose outputs are all their centres, and then all their spreads.

    A spread of `ILLEGAL_LOGIT` forces its number to the centre, and it then adds nothing to a loss.
    """

    def __init__(self, outputs: Tensor, bounds: Any = None) -> None:
        super().__init__(outputs, bounds)
        self.centres, spreads = outputs.chunk(2, dim=-1)
        self.is_forced = spreads == ILLEGAL_LOGIT
        self.spreads = spreads.masked_fill(self.is_forced, 0)

    def entropy(self) -> Tensor:
        return self.total(super().entropy())

    def kl(self, other: Self) -> Tensor:
        return self.total(super().kl(other))

    def total(self, terms: Tensor) -> Tensor:
        """Add up a term for each number that is not forced."""
        return terms.masked_fill(self.is_forced, 0).sum(-1)


class Gaussian(ByNumber):
    """A diagonal Gaussian, whose outputs are its means and then its log-stds."""

    @classmethod
    def make_head(cls, in_features: int, num_outputs: int, gain: float, options: Any) -> nn.Module:
        return (FreeLogStdHead if options.free_log_std else Dense)(in_features, num_outputs, gain)

    @classmethod
    def outputs_for(cls, value: NDArray[Any], width: int) -> NDArray[Any]:
        return np.concatenate([value, np.full(width // 2, -LOG_STD_LIMIT)])

    def as_torch(self) -> distributions.Distribution:
        return distributions.Normal(self.centres, self.spreads.exp(), validate_args=False)

    def mode(self) -> Tensor:
        return self.centres

    def sample(self) -> Tensor:
        return torch.where(self.is_forced, self.centres.detach(), super().sample())

    def log_prob(self, action: Tensor) -> Tensor:
        return self.total(super().log_prob(action))
