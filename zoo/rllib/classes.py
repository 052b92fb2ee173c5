"""An RLModule class for each network. `old_stack/classes.py` has the ModelV2s."""

from typing import Any

from ..core.network import Network
from ..core.side_effects import errors_only
from ..registry import OWN
from ..spaces.parts import Space
from .common.adapter import class_for, classes_for
from .common.model_config import ZOO_OPTIONS, stored_spec
from .default_stack.module import ZooModule

# Checkpoints name these as this module's attributes, such as FreezableFCModule.
globals().update(classes_for(ZooModule, OWN, __name__))


def module_class_for(network_class: type[Network]) -> type[ZooModule]:
    """Return the RLModule class that serves this network."""
    return class_for(ZooModule, network_class, globals())


@errors_only("ray")  # It logs a deprecation of its own making whenever a module is built.
def build_module(
    network_class: type[Network], observation_space: Space, action_space: Space, options: Any
) -> ZooModule:
    return module_class_for(network_class)(
        observation_space=observation_space,
        action_space=action_space,
        model_config={ZOO_OPTIONS: options} | stored_spec(network_class),
    )
