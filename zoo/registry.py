"""The networks by name: the zoo's, from `networks.MODELS`, and those that a user registers."""

from importlib import import_module

from .core.network import Network
from .networks import MODELS
from .suggestions import suggest

TF_SUFFIX = "_tf"


def _import_network(path: str) -> type[Network]:
    file, name = path.split(".")
    return getattr(import_module(f"zoo.networks.{file}"), name)


OWN = {name: _import_network(path) for name, path in MODELS.items()}
"""The zoo's torch models, even if a user's has replaced one."""
_IN_TENSORFLOW = {
    name + TF_SUFFIX: OWN[name]
    for name in ("zoo_fc", "zoo_lstm", "zoo_impala", "zoo_masked", "zoo_gated")
}
networks = OWN | _IN_TENSORFLOW
"""Every model that a name gives now, the user's too."""


def lookup(name: str) -> type[Network]:
    """Return the network of this name, or raise an error that suggests the nearest."""
    if not isinstance(name, str):
        raise TypeError(
            f"Give a model's name, not {name!r}. The names are: {', '.join(sorted(networks))}. "
            "zoo.register adds your own."
        )
    if name not in networks:
        raise ValueError(f"Unknown model {name!r}. {suggest(name, sorted(networks))}")
    return networks[name]


def is_built_in(name: str) -> bool:
    """Return whether the name gives one of the zoo's models, which no user's has replaced."""
    return name in networks and networks[name] is OWN.get(name, _IN_TENSORFLOW.get(name))


def is_tensorflow(name: str) -> bool:
    """Return whether the name gives one of the zoo's TensorFlow models."""
    return name in _IN_TENSORFLOW and is_built_in(name)


def torch_models() -> list[str]:
    """List the names of the torch models, the user's too."""
    return sorted(name for name in networks if not is_tensorflow(name))


def require_torch(name: str, other_fix: str) -> None:
    """Refuse a TensorFlow model. `other_fix` ends the message."""
    if is_tensorflow(name):
        raise ValueError(
            f"{name!r} is a TensorFlow model. Use {name.removesuffix(TF_SUFFIX)!r}, or {other_fix}."
        )


def require_tensorflow(name: str) -> None:
    """Refuse a model that has no TensorFlow version."""
    has_twin = is_built_in(name) and name + TF_SUFFIX in _IN_TENSORFLOW
    if not (is_tensorflow(name) or has_twin):
        raise ValueError(
            f"{name!r} is a torch network with no TensorFlow version: use it with torch."
        )
