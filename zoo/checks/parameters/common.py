"""What the two frameworks share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from ray.rllib.core.columns import Columns
from torch import Tensor

from ..subjects import Subject, has_logits

RESTORED = "a new model that has loaded its weights"
_STOCK = re.compile(r"ray\.rllib\.models\.\w+\.(fcnet|visionnet|complex_input_net)")

Gradients = dict[str, Tensor | None]


class Parameters(ABC):
    def __init__(self, subject: Subject) -> None:
        self._subject, self._model = subject, subject.model

    @abstractmethod
    def registered(self) -> dict[str, Any]: ...

    @abstractmethod
    def unregistered(self) -> list[str]: ...

    @abstractmethod
    def values(self) -> dict[str, Tensor]:
        """Return a copy of every weight and statistic."""

    @abstractmethod
    def assign(self, values: dict[str, Tensor]) -> None: ...

    @abstractmethod
    def gradients(self) -> Gradients:
        """Return the gradient of each parameter that is not frozen."""

    @abstractmethod
    def outputs_without_gradient(self) -> list[str]:
        """Name those of the logits and the values that have no gradient."""

    @abstractmethod
    def restored_copies(self) -> dict[str, Subject]: ...

    @abstractmethod
    def switched_off(self) -> set[str]:
        """Return the parameters that a forward pass names on a branch that it does not take."""

    @abstractmethod
    def _for_other_losses(self) -> set[str]:
        """Return the parameters that only an algorithm's own loss would reach."""

    @abstractmethod
    def _stock_networks(self) -> Iterator[tuple[Any, set[str], set[str]]]:
        """Yield each of RLlib's networks in the model, its critic's parameters, and all of them."""

    @contextmanager
    def kept(self) -> Iterator[None]:
        values = self.values()
        try:
            yield
        finally:
            self.assign(values)

    def wake_zeros(self) -> None:
        """Disturb the weights that start at zero, which would hide all that comes before them.

        As in training, weights leave zero only once a gradient reaches them.
        """
        torch.default_generator.manual_seed(0)
        values, names = self.values(), self.registered().keys() & self.values().keys()
        zeros = sorted(k for k in names if _is_zero_weight(k, values[k]))
        while zeros:
            gradients: Gradients = {}
            with suppress(Exception), self.kept():
                gradients = self.gradients()
            stuck = [
                k for k in zeros if (found := gradients.get(k)) is not None and not found.any()
            ]
            if stuck == zeros:
                return
            self.assign({k: _small(values[k]) for k in zeros if k not in stuck})
            zeros = stuck

    def unreached(self, gradients: Gradients) -> list[str]:
        """Return the parameters that should get a gradient, and get none."""
        missed = {name for name, gradient in gradients.items() if gradient is None}
        exempt = self._for_other_losses()
        for network, critic, everything in self._stock_networks():
            # RLlib's networks always make both heads, even as a mere part of another.
            exempt |= critic
            if network is not self._model and critic - missed:
                exempt |= set() if self.outputs_without_gradient() else everything
        return [name for name in gradients if name in missed - exempt]

    def _new_copy(self, seed: int, inference_only: bool = False) -> Subject:
        copy = self._subject.builder.build_subject(seed, inference_only)
        copy.critic_error = self._subject.critic_error
        copy.explores_for_logits = self._subject.explores_for_logits
        with suppress(Exception):
            copy.warm_up()
        return copy

    def _trained_outputs(self) -> dict[str, Any]:
        """Return the outputs that a loss is made of, as the framework's own tensors."""
        subject, steps = self._subject, self._subject.sample()
        if subject.has_own_distribution:
            with suppress(Exception):
                steps = subject.explore(steps)[1]
        batch = subject.native(subject.training_batch(steps))
        outputs = subject.call_natively(batch, training=True)
        found = {"logits": outputs.logits, "values": outputs.values}
        if subject.has_own_distribution and has_logits(outputs):  # It may have layers.
            distribution = subject.distribution(outputs.logits * 1)
            found["log-probabilities"] = distribution.logp(batch[Columns.ACTIONS])
        return {name: output for name, output in found.items() if output is not None}


def is_stock(model: Any) -> bool:
    return any(_STOCK.match(cls.__module__) for cls in type(model).__mro__)


def _is_zero_weight(name: str, value: Tensor) -> bool:
    is_offset = value.dim() < 2 and re.search("bias|beta|mean", name.rpartition(".")[2])
    return value.is_floating_point() and bool(value.numel()) and not (is_offset or value.any())


def _small(like: Tensor) -> Tensor:
    return 0.1 * max(like.shape, default=1) ** -0.5 * torch.randn_like(like)
