"""What the adapters for RLlib's three interfaces have in common."""

from collections.abc import Collection
from glob import escape
from typing import Any, ClassVar

import torch

from ..networks.base import Network
from ..networks.wiring import Wiring
from ..weights.freezing import set_frozen
from ..weights.snapshot import Weights
from .model_config import ZOO_OPTIONS


class Adapter:
    """A subclass names its `network_class`."""

    network_class: ClassVar[type[Network]]
    wiring: Wiring
    model_config: dict[str, Any]

    def load_weights(self, weights: Weights) -> None:
        tensors = {name: torch.tensor(array) for name, array in weights.items()}
        self.wiring.network.load_state_dict(tensors)

    def set_frozen(self, frozen: Collection[str]) -> None:
        """Freeze exactly these parameters."""
        network = self.wiring.network
        set_frozen(network, frozen)
        network.options.freeze = sorted(map(escape, frozen))
        # The model's own checkpoint is built again from this.
        options = self.model_config.get(ZOO_OPTIONS) or {}
        self.model_config[ZOO_OPTIONS] = options | {"freeze": network.options.freeze}
