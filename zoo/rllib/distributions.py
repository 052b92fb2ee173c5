"""Action distributions for the default stack."""

from typing import Any, ClassVar, Self

import torch
import tree
from gymnasium import spaces
from ray.rllib.core.distribution.distribution import Distribution
from ray.rllib.core.distribution.torch.torch_distribution import TorchCategorical, TorchDiagGaussian
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space
from torch import Tensor

from ..spaces.actions import Actions
from ..spaces.parts import Space
from .made_classes import remade


def distribution_class(actions: Actions) -> type[Distribution]:
    if isinstance(actions.space, spaces.Discrete):
        return TorchCategorical
    if isinstance(actions.space, spaces.Box):
        return TorchDiagGaussian
    return _joint_for(actions)


@remade
def _joint_for(actions: Actions) -> type[Distribution]:
    return type("Joint", (Joint,), {"actions": actions})


class Joint(Distribution):
    """Independent categoricals and Gaussians, for a MultiDiscrete, a Tuple or a Dict.

    RLlib's own class for Tuples and Dicts cannot act greedily on parts of different sizes, and
    takes a time axis of length 1 for part of the action.
    """

    actions: ClassVar[Actions]

    def __init__(self, factors: list[Distribution], greedy: bool = False) -> None:
        super().__init__()
        self._factors = factors
        self._greedy = greedy

    @classmethod
    def from_logits(cls, logits: Tensor, **kwargs: Any) -> Self:
        return cls(
            [
                (TorchCategorical if factor.is_choice else TorchDiagGaussian).from_logits(
                    logits[..., factor.outputs]
                )
                for factor in cls.actions.factors
            ]
        )

    @staticmethod
    def required_input_dim(space: Space, **kwargs: Any) -> int:
        return Actions(space).num_outputs

    def to_deterministic(self) -> Self:
        return type(self)(self._factors, greedy=True)

    def sample(self, **kwargs: Any) -> Any:
        draws = (
            (factor.to_deterministic() if self._greedy else factor).sample(**kwargs)
            for factor in self._factors
        )
        values = [
            torch.stack([next(draws) for _ in part.counts], dim=-1)
            if isinstance(part.space, spaces.MultiDiscrete)
            else next(draws)
            for part in self.actions.parts
        ]
        return tree.unflatten_as(get_base_struct_from_space(self.actions.space), values)

    def rsample(self, **kwargs: Any) -> Any:
        raise NotImplementedError("A composite action cannot be sampled with a gradient.")

    def logp(self, value: Any, **kwargs: Any) -> Tensor:
        draws: list[Tensor] = []
        for part in self.actions.parts:
            piece = part.pick(value)
            draws += piece.unbind(-1) if isinstance(part.space, spaces.MultiDiscrete) else [piece]
        return _total([f.logp(draw) for f, draw in zip(self._factors, draws, strict=True)])

    def entropy(self, **kwargs: Any) -> Tensor:
        return _total([factor.entropy() for factor in self._factors])

    def kl(self, other: Self, **kwargs: Any) -> Tensor:
        return _total([f.kl(g) for f, g in zip(self._factors, other._factors, strict=True)])


def _total(terms: list[Tensor]) -> Tensor:
    return torch.stack(terms).sum(dim=0)
