"""The distribution of an action, given a policy's logits."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import torch
from gymnasium import spaces
from torch import Tensor
from torch.distributions import Categorical, Independent, Normal, kl_divergence

from ..spaces.actions import ActionLayout, Factor
from ..spaces.parts import nest
from .beta import BoundedBeta, Bounds


class ActionDistribution:
    """Categoricals, Gaussians and Betas. An action is nested like its space.

    The logits hold the whole table of a part that depends on another, so all figures are exact.
    """

    def __init__(self, layout: ActionLayout, logits: Tensor, bounds: Mapping[int, Bounds]) -> None:
        self._layout, self._bounds = layout, bounds
        self._outputs = [
            logits[..., f.outputs] if f.parent is None else table_of(f, logits)
            for f in layout.factors
        ]

    def sample(self) -> Any:
        return self._draw(lambda index, draws: self._given(index, draws).sample())

    def likeliest(self) -> Any:
        """Each part's, given the parts before it. A Beta gives its mean."""

        def choose(index: int, draws: Mapping[int, Tensor]) -> Tensor:
            factor, outputs = self._layout.factors[index], self._row(index, draws)
            if factor.is_beta:
                return self._make(index, outputs).mean
            return outputs.argmax(-1) if factor.is_choice else outputs.chunk(2, -1)[0]

        return self._draw(choose)

    def log_prob(self, action: Any) -> Tensor:
        values: list[Tensor] = []
        for part in self._layout.parts:
            value = part.pick(action)
            values += value.unbind(-1) if isinstance(part.space, spaces.MultiDiscrete) else [value]
        draws = dict(enumerate(values))
        return _total(self._given(index, draws).log_prob(draw) for index, draw in draws.items())

    def entropy(self) -> Tensor:
        return self._expected([factor.entropy() for factor in self._factors])

    def kl(self, other: Self) -> Tensor:
        return self._expected(list(map(_kl, self._factors, other._factors)))

    @cached_property
    def _factors(self) -> list[Any]:
        """A table gives a batch of distributions, one a row."""
        return [self._make(index, outputs) for index, outputs in enumerate(self._outputs)]

    def _make(self, index: int, outputs: Tensor) -> Any:
        factor = self._layout.factors[index]
        if factor.is_choice:
            return Categorical(logits=outputs, validate_args=False)
        if factor.is_beta:
            return BoundedBeta(outputs, self._bounds[index])
        means, log_stds = outputs.chunk(2, dim=-1)
        normal = Normal(means, log_stds.exp(), validate_args=False)
        return Independent(normal, 1, validate_args=False)

    def _given(self, index: int, draws: Mapping[int, Tensor]) -> Any:
        if self._layout.factors[index].parent is None:
            return self._factors[index]
        return self._make(index, self._row(index, draws))

    def _row(self, index: int, draws: Mapping[int, Tensor]) -> Tensor:
        factor, outputs = self._layout.factors[index], self._outputs[index]
        if factor.parent is None:
            return outputs
        earlier = draws[factor.parent].long()[..., None, None]
        return outputs.gather(-2, earlier.expand_as(outputs[..., :1, :])).squeeze(-2)

    def _expected(self, terms: list[Tensor]) -> Tensor:
        """The sum over the factors. Each row of a table counts by the chance that it is reached."""
        return _total(
            term if f.parent is None else (self._chances(f.parent) * term).sum(-1)
            for f, term in zip(self._layout.factors, terms, strict=True)
        )

    def _chances(self, index: int) -> Tensor:
        """Those of a choice's values, whatever came before it."""
        parent, chances = self._layout.factors[index].parent, self._factors[index].probs
        return chances if parent is None else (self._chances(parent)[..., None] * chances).sum(-2)

    def _draw(self, choose: Callable[[int, Mapping[int, Tensor]], Tensor]) -> Any:
        draws: dict[int, Tensor] = {}
        for index in self._layout.order:
            draws[index] = choose(index, draws)
        rest = (draws[index] for index in sorted(draws))
        values = (
            torch.stack([next(rest) for _ in part.counts], dim=-1)
            if isinstance(part.space, spaces.MultiDiscrete)
            else next(rest)
            for part in self._layout.parts
        )
        return nest(self._layout.space, values)


def table_of(factor: Factor, outputs: Tensor) -> Tensor:
    return torch.unflatten(outputs[..., factor.outputs], -1, (factor.rows, factor.width))


def _kl(first: Any, second: Any) -> Tensor:
    if isinstance(first, Categorical):
        # Torch's own is infinite where the second's probability has underflowed.
        return (first.probs * (first.logits - second.logits)).sum(-1)
    return first.kl(second) if isinstance(first, BoundedBeta) else kl_divergence(first, second)


def _total(terms: Iterable[Tensor]) -> Tensor:
    return torch.stack([*terms]).sum(dim=0)
