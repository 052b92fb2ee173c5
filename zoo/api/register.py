"""`zoo.list_models`, `zoo.register` and `zoo.register_models`."""

import logging

from .. import registry
from ..core.network import Network
from ..registry import gives_way, is_reserved
from ..rllib.old_stack.catalog import tell_ray

logger = logging.getLogger(__name__)


def list_models() -> list[str]:
    """The names of all models, the user's own too."""
    return sorted(registry.networks)


def register_models() -> None:
    """Tell RLlib the `custom_model` strings. `import zoo` does; repeat it after ray.shutdown()."""
    tell_ray(list_models())


def register(name: str, network_class: type[Network], *, replace: bool = False) -> None:
    """Make a `zoo.Network` subclass a model like the zoo's own, on both stacks.

    `replace=True` redefines one of your own names, as a notebook cell that runs again does.
    """
    if not isinstance(name, str) or not name or "." in name:
        raise ValueError(
            f"{name!r} cannot name a model. Give a string without a dot, which RLlib would take "
            "for an import path."
        )
    is_ours = is_reserved(name)
    if is_ours or (name in registry.networks and not (replace or gives_way(name))):
        fix = "" if is_ours else ", or pass replace=True"
        raise ValueError(
            f"The name {name!r} is taken by {registry.networks[name].__name__}. "
            f"Choose another{fix}."
        )
    if not (isinstance(network_class, type) and issubclass(network_class, Network)):
        raise TypeError(f"zoo.register takes a subclass of zoo.Network, not {network_class!r}.")
    _require_options_dataclass(network_class)

    if gives_way(name):
        logger.warning("%r is now your model, and no longer the zoo's of that name.", name)
    registry.networks[name] = network_class
    tell_ray([name])


def _require_options_dataclass(network_class: type[Network]) -> None:
    options = network_class.Options
    if issubclass(options, Network.Options) and "__dataclass_fields__" in vars(options):
        options.types()  # Resolved here, where the annotations' imports are known.
        return
    raise TypeError(
        f"{network_class.__name__}.Options must be decorated with @dataclass, and extend "
        "zoo.Network.Options."
    )
