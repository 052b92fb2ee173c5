"""A torch ModelV2 class for each network."""

from ...core.network import Network
from ...registry import OWN
from ..common.adapter import class_for, classes_for
from .modelv2 import ZooModel

# Checkpoints name these as this module's attributes, such as FreezableFCModel.
globals().update(classes_for(ZooModel, OWN, __name__))


def model_class_for(network_class: type[Network]) -> type[ZooModel]:
    """Return the torch ModelV2 class that serves this network."""
    return class_for(ZooModel, network_class, globals())
