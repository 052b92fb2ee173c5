"""The distribution of an action, given a policy's logits."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from ..layers.inputs import join
from ..spaces.actions import ActionLayout, Factor
from ..spaces.parts import nest
from .beta import Beta
from .constants import constant, take
from .factors import Categorical, Choices, FactorDistribution, Gaussian

DISTRIBUTIONS: dict[str, type[FactorDistribution]] = {"gaussian": Gaussian, "beta": Beta}
"""The values of the option `action_distribution`."""


class ActionDistribution:
    """The joint distribution of an action's factors. An action is nested and shaped like its space.

    The logits hold the whole table of a part that depends on another, so all figures are exact.
    """

    def __init__(self, layout: ActionLayout, logits: Tensor, bounds: Mapping[int, Any]) -> None:
        self._layout, self._logits, self._bounds = layout, logits, bounds
        self._groups = [Choices(take(logits, group.outputs)) for group in layout.groups]
        self._outputs = {
            index: logits[..., f.outputs] if f.parent is None else table_of(f, logits)
            for index, f in layout.singles.items()
        }

    def sample(self) -> Any:
        return self._choose(lambda factor: factor.sample())

    def mode(self) -> Any:
        """Return the greedy action: each factor's, given the factors before it."""
        return self._choose(lambda factor: factor.mode())

    def log_prob(self, action: Any) -> Tensor:
        layout, terms = self._layout, []
        draws = {
            index: layout.owners[index].pick(action)
            for index, factor in layout.singles.items()
            if not factor.is_choice
        }
        if layout.choices:
            indices = indices_in(layout, action)
            draws |= {index: indices[..., place] for index, place in layout.linked.items()}
            for group, choices in zip(layout.groups, self._groups, strict=True):
                terms.append(choices.log_prob(take(indices, group.choices)))
        return _total(terms + [self._given(i, draws).log_prob(draw) for i, draw in draws.items()])

    def entropy(self) -> Tensor:
        terms = [self._expected(index, factor.entropy()) for index, factor in self._singles.items()]
        return _total(terms + [group.entropy() for group in self._groups])

    def kl(self, other: Self) -> Tensor:
        terms = [self._expected(i, x.kl(other._singles[i])) for i, x in self._singles.items()]
        return _total([*terms, *map(Choices.kl, self._groups, other._groups)])

    def marginals(self) -> list[Tensor]:
        """Return, for each choice, the probability of each of its values."""
        layout = self._layout
        return [
            self._probs(index)
            if index in layout.singles
            else self._logits[..., layout.factors[index].outputs].softmax(-1)
            for index in layout.choice_places
        ]

    @cached_property
    def _singles(self) -> dict[int, Any]:
        """The distributions of the factors in no group. A table gives one for each of its rows."""
        return {index: self._make(index, outputs) for index, outputs in self._outputs.items()}

    def _make(self, index: int, outputs: Tensor) -> FactorDistribution:
        return distribution_of(self._layout.factors[index])(outputs, self._bounds.get(index))

    def _given(self, index: int, values: Mapping[int, Tensor]) -> FactorDistribution:
        """Return a factor's distribution, given the values of the factors before it."""
        if (parent := self._layout.factors[index].parent) is None:
            return self._singles[index]
        table, earlier = self._outputs[index], values[parent].long()[..., None, None]
        return self._make(index, table.gather(-2, earlier.expand_as(table[..., :1, :])).squeeze(-2))

    def _expected(self, index: int, term: Tensor) -> Tensor:
        """Weight each row of a factor's table by its probability."""
        parent = self._layout.factors[index].parent
        return term if parent is None else (self._probs(parent) * term).sum(-1)

    def _probs(self, index: int) -> Tensor:
        """Return the marginal probability of each value of a choice."""
        parent, probs = self._layout.factors[index].parent, self._singles[index].probs
        return probs if parent is None else (self._probs(parent)[..., None] * probs).sum(-2)

    def _choose(self, choose: Callable[[Any], Tensor]) -> Any:
        layout, draws = self._layout, dict[int, Tensor]()
        for index in layout.singles:
            draws[index] = choose(self._given(index, draws))
        columns = [*map(choose, self._groups), *(draws.pop(i)[..., None] for i in layout.linked)]
        indices = take(join(columns), layout.choice_order) if columns else None
        return as_action(layout, indices, (draws[index] for index in sorted(draws)))


def as_action(layout: ActionLayout, indices: Any, boxes: Iterable[Tensor] = ()) -> Any:
    """Return the action that has these indices for its choices, and these numbers in its Boxes."""
    values, start, boxes = [], 0, iter(boxes)
    for part, given in zip(layout.parts, layout.given_parts, strict=True):
        if part.is_categorical:
            flat, start = indices[..., start : start + part.raw_size], start + part.raw_size
            flat = flat + constant(part.starts, flat.device)
        else:
            flat = next(boxes)
        values.append(flat.reshape((*flat.shape[:-1], *given.raw_shape)))
    return nest(layout.space, values)


def indices_in(layout: ActionLayout, action: Any) -> Tensor:
    """Return the index of each choice's value, along one last axis."""
    columns = []
    for part in layout.parts:
        if part.is_categorical:
            values = part.pick(action).long()
            values = values if part.raw_shape else values[..., None]
            starts, lasts = (constant(x, values.device) for x in (part.starts, part.lasts))
            # RLlib pads with zeros, which a space with an offset may lack.
            columns.append(values.clamp(starts, lasts) - starts)
    return join(columns)


def distribution_of(factor: Factor) -> type[FactorDistribution]:
    """Return the class that draws this factor."""
    chosen: Any = factor.distribution
    return chosen or (Categorical if factor.is_choice else Gaussian)


def table_of(factor: Factor, outputs: Tensor) -> Tensor:
    """Return a factor's outputs, with a row for each value of the choice that it depends on."""
    return torch.unflatten(outputs[..., factor.outputs], -1, (factor.rows, factor.width))


def _total(terms: list[Tensor]) -> Tensor:
    return torch.stack(terms).sum(dim=0)
