"""`zoo.list_models`, `zoo.register` and `zoo.register_models`."""

from .. import registry
from ..core.network import Network
from ..rllib.old_stack.catalog import register_with_ray


def list_models() -> list[str]:
    """List the names of all models, the user's own too."""
    return sorted(registry.networks)


def register_models() -> None:
    """Tell RLlib the `custom_model` strings. `import zoo` does; repeat it after ray.shutdown()."""
    register_with_ray(list_models())


def register(name: str, network_class: type[Network], *, replace: bool = False) -> None:
    """Make a `zoo.Network` subclass a model like the zoo's own, on both stacks.

    Args:
        name: The model's name, for `zoo.configure`, `zoo.build` and RLlib's `custom_model`.
        network_class: The subclass.
        replace: Take the name even if a model has it, as in a notebook cell that runs again.
    """
    if not isinstance(name, str) or not name or "." in name:
        raise ValueError(
            f"{name!r} cannot name a model. Give a string without a dot, which RLlib would take "
            "for an import path."
        )
    if name in registry.networks and not replace:
        raise ValueError(
            f"The name {name!r} is taken by {registry.networks[name].__name__}. "
            "Choose another, or pass replace=True."
        )
    if not (isinstance(network_class, type) and issubclass(network_class, Network)):
        raise TypeError(f"zoo.register takes a subclass of zoo.Network, not {network_class!r}.")
    _require_options_dataclass(network_class)

    registry.networks[name] = network_class
    register_with_ray([name])


def _require_options_dataclass(network_class: type[Network]) -> None:
    options = network_class.Options
    if issubclass(options, Network.Options) and "__dataclass_fields__" in vars(options):
        options.types()  # Resolved here, where the annotations' imports are known.
        return
    raise TypeError(
        f"{network_class.__name__}.Options must be decorated with @dataclass, and extend "
        "zoo.Network.Options."
    )
