"""The tower that every model of the zoo has: an encoder, then any trunk, then any memory."""

from typing import Any, NamedTuple

from torch import Tensor, nn

from .inputs import Inputs

State = dict[str, Tensor]


class Features(NamedTuple):
    """What a tower or an encoder may return in place of a tensor, so that actions can point."""

    vector: Tensor
    tokens: dict[str, Tensor]
    """By entry: the vector's leading axes, then one for the tokens, then their features."""


def vector_of(features: Tensor | Features) -> Tensor:
    """Return the features without any tokens."""
    return features.vector if isinstance(features, Features) else features


class Tower(nn.Module):
    """Encodes each step, and passes its vector through a trunk and a memory, if it has them.

    By default `encode` lays the inputs side by side; a subclass replaces it with its own block.
    The tokens that it gives go past the trunk and the memory unchanged.
    """

    is_repeatable = True

    def __init__(self, inputs: Inputs) -> None:
        super().__init__()
        self.inputs = inputs
        # Names, since each model stores these layers under its own.
        self._trunk_names: list[str] = []
        self._memory_name: str | None = None

    def add_trunk(self, name: str, layer: nn.Module) -> None:
        """Append a layer from one vector to another, which becomes the attribute `name`."""
        self.add_module(name, layer)
        self._trunk_names.append(name)

    def add_memory(self, name: str, memory: nn.Module) -> None:
        """End the tower with this memory, which becomes the attribute `name`."""
        self.add_module(name, memory)
        self._memory_name = name

    def encode(self, x: dict[str, Tensor]) -> Tensor | Features:
        """Return the features that the trunk reads."""
        return self.inputs.flatten(x)

    def initial_state(self) -> State:
        """Return the memory's state at the start of an episode. With no memory it is empty."""
        return getattr(self, self._memory_name).initial_state() if self._memory_name else {}

    def forward(self, x: dict[str, Tensor], state: State | None = None) -> Any:
        """Return the features, and with a memory the next state too."""
        encoded, layers = self.encode(x), self._modules
        vector = vector_of(encoded)
        for name in self._trunk_names:
            vector = layers[name](vector)  # type: ignore[misc]
        if self._memory_name:
            vector, state = layers[self._memory_name](vector, state)  # type: ignore[misc]
        features = Features(vector, encoded.tokens) if isinstance(encoded, Features) else vector
        return (features, state) if self._memory_name else features


class WrappedTower(Tower):
    """Has another module as its `encoder`, so that a memory can follow any user's tower."""

    is_repeatable = True

    def __init__(self, inputs: Inputs, encoder: nn.Module) -> None:
        super().__init__(inputs)
        self.encoder = encoder

    def encode(self, x: dict[str, Tensor]) -> Tensor | Features:
        return self.encoder(x)


class ByEntry(nn.ModuleDict):
    """Names each layer after its entry, as nearly as torch allows, for `freeze` and transfers."""

    is_repeatable = True

    def add(self, entry: str, layer: nn.Module) -> str:
        """Add the layer, and return the name that it gets."""
        name = entry.replace(".", "_") or "_"
        while hasattr(self, name):  # An entry may well be called "items" or "cpu".
            name += "_"
        self[name] = layer
        return name


def has_memory(tower: Any) -> bool:
    """Return whether a tower, of any class, takes and returns a state."""
    if getattr(type(tower), "initial_state", None) is Tower.initial_state:
        return tower._memory_name is not None
    return hasattr(tower, "initial_state")
