"""The models by name."""

from dataclasses import dataclass
from typing import Any, Literal

from ray.rllib.models.catalog import MODEL_DEFAULTS

from . import tf
from .networks.base import Network
from .rllib import classes
from .rllib.catalog import TF_SUFFIX, register_model
from .rllib.model_config import ZOO_OPTIONS
from .rllib.modelv2 import ZooModel
from .rllib.rlmodule import ZooModule
from .spaces.actions import Actions
from .spaces.parts import Space
from .suggestions import suggest
from .tf.modelv2 import ZooTFModel
from .tf.runtime import run_eagerly


@dataclass(frozen=True)
class Entry:
    module_class: type[ZooModule]
    model_class: type[ZooModel]
    tf_class: type[ZooTFModel] | None = None

    @property
    def network_class(self) -> type[Network]:
        return self.module_class.network_class


_APIS = ("rlmodule", "modelv2", "tf")
_BUILT_IN = {
    "zoo_fc": Entry(classes.FreezableFCModule, classes.FreezableFCModel, tf.FreezableFCModel),
    "zoo_lstm": Entry(classes.SeparateLSTMModule, classes.SeparateLSTMModel, tf.SeparateLSTMModel),
    "zoo_impala": Entry(classes.ImpalaCNNModule, classes.ImpalaCNNModel, tf.ImpalaCNNModel),
    "zoo_masked": Entry(
        classes.ActionMaskedModule, classes.ActionMaskedModel, tf.ActionMaskedModel
    ),
    "zoo_gated": Entry(classes.GatedModule, classes.GatedModel, tf.GatedModel),
}
_TWINS = {name + TF_SUFFIX: entry for name, entry in _BUILT_IN.items()}
_entries = _BUILT_IN | _TWINS


def list_models() -> list[str]:
    """The names of all models, the user's own too."""
    return sorted(_entries)


def lookup(name: str) -> Entry:
    if not isinstance(name, str):
        raise TypeError(
            f"Give a model's name, not {name!r}. The names are: {', '.join(list_models())}. "
            "zoo.register adds your own."
        )
    if name not in _entries:
        raise ValueError(f"Unknown model {name!r}. {suggest(name, list_models())}")
    return _entries[name]


def built_in_models() -> list[str]:
    return [*_BUILT_IN, *_TWINS]


def torch_models() -> list[str]:
    return [name for name in list_models() if name not in _TWINS]


def is_twin(name: str) -> bool:
    return name in _TWINS


def require_torch(name: str, other_fix: str) -> None:
    if name in _TWINS:
        raise ValueError(
            f"{name!r} is a TensorFlow model. Use its twin {name.removesuffix(TF_SUFFIX)!r}, or "
            f"{other_fix}."
        )


def tensorflow_class(name: str) -> type[ZooTFModel]:
    if (tf_class := lookup(name).tf_class) is None:
        raise ValueError(f"{name!r} is a torch network with no TensorFlow twin: use it with torch.")
    return tf_class


def register_models() -> None:
    """Tell RLlib the `custom_model` strings. `import zoo` does; repeat it after ray.shutdown()."""
    for name, entry in _entries.items():
        register_model(name, tensorflow_class(name) if name in _TWINS else entry.model_class)


def register(name: str, network_class: type[Network], *, replace: bool = False) -> None:
    """Make a `zoo.Network` subclass a model like the zoo's own, on both stacks.

    `replace=True` redefines one of your own names, as a notebook cell that runs again does.
    """
    if not isinstance(name, str) or not name or "." in name:
        raise ValueError(
            f"{name!r} cannot name a model. Give a string without a dot, which RLlib would take "
            "for an import path."
        )
    is_ours = name in built_in_models()
    if is_ours or (name in _entries and not replace):
        fix = "" if is_ours else ", or pass replace=True"
        raise ValueError(
            f"The name {name!r} is taken by {_entries[name].network_class.__name__}. "
            f"Choose another{fix}."
        )
    if not (isinstance(network_class, type) and issubclass(network_class, Network)):
        raise TypeError(f"zoo.register takes a subclass of zoo.Network, not {network_class!r}.")
    _require_options_dataclass(network_class)

    _entries[name] = Entry(
        classes.adapter_for(ZooModule, network_class), classes.adapter_for(ZooModel, network_class)
    )
    register_model(name, _entries[name].model_class)


def build(
    name: str,
    observation_space: Space,
    action_space: Space,
    api: Literal["rlmodule", "modelv2", "tf"] | None = None,
    **options: Any,
) -> Any:
    """Build a model with no algorithm and no Ray: an RLModule, a torch ModelV2 or a TFModelV2.

    `api` is "rlmodule" unless the name is a TensorFlow twin's.
    """
    entry = lookup(name)
    api = api or ("tf" if name in _TWINS else "rlmodule")
    if api not in _APIS:
        raise ValueError(f"Unknown api {api!r}. {suggest(api, _APIS)}")
    if api == "tf":
        run_eagerly()
    else:
        require_torch(name, "api='tf'")
    if api == "rlmodule":
        return entry.module_class(
            observation_space=observation_space,
            action_space=action_space,
            model_config={ZOO_OPTIONS: options},
        )
    model_class = tensorflow_class(name) if api == "tf" else entry.model_class
    num_outputs = Actions(action_space).num_outputs
    model_config = MODEL_DEFAULTS | {ZOO_OPTIONS: options}
    return model_class(observation_space, action_space, num_outputs, model_config, name)


def _require_options_dataclass(network_class: type[Network]) -> None:
    options = network_class.Options
    if issubclass(options, Network.Options) and "__dataclass_fields__" in vars(options):
        options.types()  # Resolved here, where the annotations' imports are known.
        return
    raise TypeError(
        f"{network_class.__name__}.Options must be decorated with @dataclass, and extend "
        "zoo.Network.Options."
    )
