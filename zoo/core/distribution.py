"""The distribution of an action, given a policy's logits."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import torch
from gymnasium import spaces
from torch import Tensor

from ..spaces.actions import ActionLayout, Factor
from ..spaces.parts import nest
from .beta import Beta
from .factors import Categorical, FactorDistribution, Gaussian

DISTRIBUTIONS: dict[str, type[FactorDistribution]] = {"gaussian": Gaussian, "beta": Beta}
"""The values of the option `action_distribution`."""


class ActionDistribution:
    """The joint distribution of an action's factors. An action is nested like its space.

    The logits hold the whole table of a part that depends on another, so all figures are exact.
    """

    def __init__(self, layout: ActionLayout, logits: Tensor, bounds: Mapping[int, Any]) -> None:
        self._layout, self._bounds = layout, bounds
        self._outputs = [
            logits[..., f.outputs] if f.parent is None else table_of(f, logits)
            for f in layout.factors
        ]

    def sample(self) -> Any:
        return self._choose(lambda factor: factor.sample())

    def mode(self) -> Any:
        """Return the greedy action: each factor's, given the factors before it."""
        return self._choose(lambda factor: factor.mode())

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
        pairs = zip(self._factors, other._factors, strict=True)
        return self._expected([ours.kl(theirs) for ours, theirs in pairs])

    @cached_property
    def _factors(self) -> list[Any]:
        """Each factor's distribution. A table gives a batch of them, one for each of its rows."""
        return [self._make(index, outputs) for index, outputs in enumerate(self._outputs)]

    def _make(self, index: int, outputs: Tensor) -> FactorDistribution:
        return distribution_of(self._layout.factors[index])(outputs, self._bounds.get(index))

    def _given(self, index: int, values: Mapping[int, Tensor]) -> FactorDistribution:
        """Return a factor's distribution, given the values of the factors before it."""
        if (parent := self._layout.factors[index].parent) is None:
            return self._factors[index]
        table, earlier = self._outputs[index], values[parent].long()[..., None, None]
        return self._make(index, table.gather(-2, earlier.expand_as(table[..., :1, :])).squeeze(-2))

    def _expected(self, terms: list[Tensor]) -> Tensor:
        """Sum over the factors, weighting each row of a table by its probability."""
        return _total(
            term if f.parent is None else (self._probs(f.parent) * term).sum(-1)
            for f, term in zip(self._layout.factors, terms, strict=True)
        )

    def _probs(self, index: int) -> Tensor:
        """Return the marginal probability of each value of a choice."""
        parent, probs = self._layout.factors[index].parent, self._factors[index].probs
        return probs if parent is None else (self._probs(parent)[..., None] * probs).sum(-2)

    def _choose(self, choose: Callable[[FactorDistribution], Tensor]) -> Any:
        draws: dict[int, Tensor] = {}
        for index in self._layout.order:
            draws[index] = choose(self._given(index, draws))
        rest = (draws[index] for index in sorted(draws))
        values = (
            torch.stack([next(rest) for _ in part.counts], dim=-1)
            if isinstance(part.space, spaces.MultiDiscrete)
            else next(rest)
            for part in self._layout.parts
        )
        return nest(self._layout.space, values)


def distribution_of(factor: Factor) -> type[FactorDistribution]:
    """Return the class that draws this factor."""
    chosen: Any = factor.distribution
    return chosen or (Categorical if factor.is_choice else Gaussian)


def table_of(factor: Factor, outputs: Tensor) -> Tensor:
    """Return a factor's outputs, with a row for each value of the choice that it depends on."""
    return torch.unflatten(outputs[..., factor.outputs], -1, (factor.rows, factor.width))


def _total(terms: Iterable[Tensor]) -> Tensor:
    return torch.stack([*terms]).sum(dim=0)
