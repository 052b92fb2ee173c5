"""The distribution of an action, given a policy's logits."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Self

import torch
from gymnasium import spaces
from torch import Tensor
from torch.distributions import Categorical, Distribution, Independent, Normal, kl_divergence

from ..spaces.actions import ActionLayout
from ..spaces.parts import nest


class ActionDistribution:
    """Independent categoricals and Gaussians. An action is nested like its space."""

    def __init__(self, layout: ActionLayout, logits: Tensor) -> None:
        self._layout = layout
        self._pieces = [(f.is_choice, logits[..., f.outputs]) for f in layout.factors]

    def sample(self) -> Any:
        return self._as_action(factor.sample() for factor in self._factors)

    def likeliest(self) -> Any:
        return self._as_action(
            piece.argmax(-1) if is_choice else piece.chunk(2, -1)[0]
            for is_choice, piece in self._pieces
        )

    def log_prob(self, action: Any) -> Tensor:
        draws: list[Tensor] = []
        for part in self._layout.parts:
            value = part.pick(action)
            draws += value.unbind(-1) if isinstance(part.space, spaces.MultiDiscrete) else [value]
        return _total(f.log_prob(draw) for f, draw in zip(self._factors, draws, strict=True))

    def entropy(self) -> Tensor:
        return _total(factor.entropy() for factor in self._factors)

    def kl(self, other: Self) -> Tensor:
        return _total(map(kl_divergence, self._factors, other._factors))

    @cached_property
    def _factors(self) -> list[Distribution]:
        return [
            Categorical(logits=piece, validate_args=False) if is_choice else _gaussian(piece)
            for is_choice, piece in self._pieces
        ]

    def _as_action(self, draws: Iterator[Tensor]) -> Any:
        values = (
            torch.stack([next(draws) for _ in part.counts], dim=-1)
            if isinstance(part.space, spaces.MultiDiscrete)
            else next(draws)
            for part in self._layout.parts
        )
        return nest(self._layout.space, values)


def _gaussian(outputs: Tensor) -> Distribution:
    means, log_stds = outputs.chunk(2, dim=-1)
    return Independent(Normal(means, log_stds.exp(), validate_args=False), 1, validate_args=False)


def _total(terms: Iterable[Tensor]) -> Tensor:
    return torch.stack([*terms]).sum(dim=0)
