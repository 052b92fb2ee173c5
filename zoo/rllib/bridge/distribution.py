"""The old stack's action distributions, a user's own too, in the default stack's terms."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
import tree
from ray.rllib.models import ModelCatalog
from torch import Tensor

from ...spaces.actions import ILLEGAL_LOGIT
from ...spaces.parts import Space


def old_distribution(actions: Space, settings: Mapping[str, Any]) -> tuple[Any, int]:
    """Return the old stack's distribution class, and the number of outputs that it takes."""
    rest = {key: value for key, value in settings.items() if key != "custom_action_dist"}
    if custom := settings[
        "custom_action_dist"
    ]:  # The public function takes only a registered name.
        return ModelCatalog._get_multi_action_distribution(custom, actions, rest, "torch")
    return ModelCatalog.get_action_dist(actions, rest, framework="torch")


def as_stored(actions: Any, settings: Mapping[str, Any]) -> Any:
    """Flatten a batch of a Tuple's or a Dict's actions, as the old stack stores them."""
    if isinstance(actions, Tensor) or settings.get("_disable_action_flattening"):
        return actions
    leaves = tree.flatten(actions)
    return torch.cat([leaf[..., None].flatten(1).float() for leaf in leaves], dim=1)


@dataclass(frozen=True)
class Distribution:
    """Presents an old-stack action distribution to the default stack.

    With no logits, it stands where RLlib expects a class. `rows` may have a time axis.
    """

    old_class: Any
    model: Any
    old: Any = None
    rows: tuple[int, ...] = ()
    is_greedy: bool = False

    def from_logits(self, logits: Tensor, **kwargs: Any) -> Self:
        # RLlib's made-up steps may have illegal actions, and -inf there would give NaN.
        old = self.old_class(logits.flatten(0, -2).clamp(min=ILLEGAL_LOGIT), self.model)
        return replace(self, old=old, rows=logits.shape[:-1])

    def to_deterministic(self) -> Self:
        return replace(self, is_greedy=True)

    def sample(self) -> Any:
        drawn = self.old.deterministic_sample() if self.is_greedy else self.old.sample()
        return tree.map_structure(self._by_row, drawn)

    def logp(self, actions: Any, **kwargs: Any) -> Tensor:
        flat = tree.map_structure(lambda leaf: leaf.flatten(0, len(self.rows) - 1), actions)
        return self._by_row(self.old.logp(as_stored(flat, self.model.model_config)))

    def entropy(self, **kwargs: Any) -> Tensor:
        return self._by_row(self.old.entropy())

    def kl(self, other: Self, **kwargs: Any) -> Tensor:
        return self._by_row(self.old.kl(other.old))

    def _by_row(self, tensor: Tensor) -> Tensor:
        return tensor.reshape(*self.rows, *tensor.shape[1:])
