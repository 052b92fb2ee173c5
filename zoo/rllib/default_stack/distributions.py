"""Action distributions for the default stack."""

from typing import Any, ClassVar, Self

from gymnasium import spaces
from torch import Tensor

from ...core.actions import Actions
from ...core.distribution import ActionDistribution
from ...spaces.parts import Space
from ..common.made_classes import class_factory
from ..common.versions import Distribution, TorchDiagGaussian
from ..fast.module import categorical_class


def distribution_class(actions: Actions) -> type:
    """Return the class from which RLlib builds the distribution over these actions."""
    if isinstance(actions.space, spaces.Discrete) and actions.is_rllibs:
        return categorical_class()
    if isinstance(actions.space, spaces.Box) and actions.is_rllibs:
        return TorchDiagGaussian
    return _joint_for(actions)


@class_factory
def _joint_for(actions: Actions) -> type:
    return type("Joint", (Joint,), {"actions": actions})


class Joint(Distribution):
    """The zoo's own distribution in RLlib's terms, for all but a plain choice or Gaussian.

    RLlib's class for Tuples and Dicts cannot act greedily on parts of different sizes, and
    takes a time axis of length 1 for part of the action.
    """

    actions: ClassVar[Actions]

    def __init__(self, inner: ActionDistribution, greedy: bool = False) -> None:
        super().__init__()
        self._inner, self._greedy = inner, greedy

    @classmethod
    def from_logits(cls, logits: Tensor, **kwargs: Any) -> Self:
        return cls(cls.actions.distribution(logits))

    @classmethod
    def required_input_dim(cls, space: Space, **kwargs: Any) -> int:
        return cls.actions.num_outputs

    def to_deterministic(self) -> Self:
        return type(self)(self._inner, greedy=True)

    def sample(self) -> Any:
        return self._inner.mode() if self._greedy else self._inner.sample()

    def rsample(self, **kwargs: Any) -> Any:
        raise NotImplementedError("This action cannot be sampled with a gradient.")

    def logp(self, value: Any, **kwargs: Any) -> Tensor:
        return self._inner.log_prob(value)

    def entropy(self, **kwargs: Any) -> Tensor:
        return self._inner.entropy()

    def kl(self, other: Self, **kwargs: Any) -> Tensor:
        return self._inner.kl(other._inner)
