"""Layers that belong to an entry of the observation."""

from torch import nn


class ByEntry(nn.ModuleDict):
    """Names each layer after its entry, as nearly as torch allows, for `freeze` and transfers."""

    is_repeatable = True

    def add(self, entry: str, layer: nn.Module) -> str:
        name = entry.replace(".", "_") or "_"
        while hasattr(self, name):  # An entry may well be called "items" or "cpu".
            name += "_"
        self[name] = layer
        return name
