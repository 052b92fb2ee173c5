"""The networks by name. One line here makes a network a model of the zoo."""

from .core.network import Network
from .networks.attention import AttentionMemory
from .networks.auto import AutoNet
from .networks.board import BoardNet
from .networks.cnn import PlainCNN
from .networks.fc import ActionMasked, FreezableFC, Gated
from .networks.graph import GraphNet
from .networks.gru import SeparateGRU
from .networks.impala import ImpalaCNN
from .networks.lstm import SeparateLSTM
from .networks.set import SetNet
from .networks.simba import SimBa
from .suggestions import suggest

TF_SUFFIX = "_tf"

_CORE: dict[str, type[Network]] = {
    "zoo_fc": FreezableFC,
    "zoo_lstm": SeparateLSTM,
    "zoo_impala": ImpalaCNN,
    "zoo_masked": ActionMasked,
    "zoo_gated": Gated,
}
_IN_TENSORFLOW = {name + TF_SUFFIX: network for name, network in _CORE.items()}
# Release 0.1.0 left these names free, so a user's own model may take any of them.
_FURTHER: dict[str, type[Network]] = {
    "zoo_cnn": PlainCNN,
    "zoo_simba": SimBa,
    "zoo_gru": SeparateGRU,
    "zoo_attention": AttentionMemory,
    "zoo_set": SetNet,
    "zoo_graph": GraphNet,
    "zoo_board": BoardNet,
    "zoo_auto": AutoNet,
}
OWN = _CORE | _FURTHER
"""The zoo's torch models, even if a user's has taken a name."""
networks = OWN | _IN_TENSORFLOW
"""With the user's own."""


def lookup(name: str) -> type[Network]:
    if not isinstance(name, str):
        raise TypeError(
            f"Give a model's name, not {name!r}. The names are: {', '.join(sorted(networks))}. "
            "zoo.register adds your own."
        )
    if name not in networks:
        raise ValueError(f"Unknown model {name!r}. {suggest(name, sorted(networks))}")
    return networks[name]


def is_reserved(name: str) -> bool:
    return name in _CORE or name in _IN_TENSORFLOW


def gives_way(name: str) -> bool:
    """Whether the name is still the zoo's, and a user's model may take it."""
    return name in _FURTHER and networks[name] is _FURTHER[name]


def is_tensorflow(name: str) -> bool:
    return name in _IN_TENSORFLOW


def torch_models() -> list[str]:
    return sorted(networks.keys() - _IN_TENSORFLOW.keys())


def require_torch(name: str, other_fix: str) -> None:
    if is_tensorflow(name):
        raise ValueError(
            f"{name!r} is a TensorFlow model. Use {name.removesuffix(TF_SUFFIX)!r}, or {other_fix}."
        )


def require_tensorflow(name: str) -> None:
    if not (is_tensorflow(name) or is_tensorflow(name + TF_SUFFIX)):
        raise ValueError(
            f"{name!r} is a torch network with no TensorFlow version: use it with torch."
        )
