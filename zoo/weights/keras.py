"""The same weights as Keras lays them out. Only to read a file does it need TensorFlow."""

from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .keras_variables import keras_weights
from .snapshot import Weights

# Torch's LSTM adds two biases, and Keras's has one.
_BIAS, _SECOND_BIAS = "bias_ih_l0", "bias_hh_l0"

# Torch's names for the variables of Keras's layers.
_VARIABLES = {"kernel": "weight", "gamma": "weight", "beta": "bias", "embeddings": "weight"}
_PLAIN_LAYERS = "Dense", "Conv2D", "LayerNormalization", "Embedding"
_OF_AN_LSTM = {"kernel": "weight_ih_l0", "recurrent_kernel": "weight_hh_l0", "bias": _BIAS}


def is_keras_model(x: Any) -> bool:
    return any(cls.__name__ == "Model" and "keras" in cls.__module__ for cls in type(x).__mro__)


def keras_tensors(model: Any) -> dict[str, Any]:
    """Return a Keras model's weights in torch's form. An unknown variable keeps its name."""
    arrays = dict(zip(map(id, model.weights), keras_weights(model), strict=True))
    return _by_layer(model, arrays)


def read_keras_file(file: Path) -> dict[str, Any]:
    """Return the weights of a model that Keras saved. Its safe mode runs no code from the file."""
    if not find_spec("keras"):
        raise ValueError('That takes Keras: pip install ".[tf]" in rllib-zoo.')
    if file.name.endswith(".weights.h5"):
        raise ValueError(
            "It names no layers. Load it into its model with load_weights, and pass that model."
        )
    # Importing RLlib puts TensorFlow into graph mode, which Keras 3 does not support.
    with import_module("tensorflow.python.eager.context").eager_mode():
        saving = import_module("keras").saving
        return keras_tensors(saving.load_model(file, compile=False, safe_mode=True))


def _by_layer(model: Any, arrays: Mapping[int, NDArray[Any]]) -> dict[str, Any]:
    layers: dict[str, Any] = {}
    for layer in model.layers:
        if is_keras_model(layer):
            layers[layer.name] = _by_layer(layer, arrays)
            continue
        kind, tensors = type(layer).__name__, layers.setdefault(layer.name, {})
        names = {"LSTM": _OF_AN_LSTM}.get(kind, _VARIABLES if kind in _PLAIN_LAYERS else {})
        for variable in layer.weights:
            key = variable.name.rpartition("/")[2].partition(":")[0]
            name, array = names.get(key, key), arrays[id(variable)]
            tensors |= from_keras([name], [array]) if key != "embeddings" else {name: array}
    return layers


def keras_names(torch_names: Iterable[str]) -> list[str]:
    """Return the tensors that the Keras version has. Checkpoints store them in this order."""
    return [name for name in torch_names if not name.endswith(_SECOND_BIAS)]


def to_keras(weights: Weights) -> Weights:
    converted = {}
    for name in keras_names(weights):
        array = weights[name]
        if name.endswith(_BIAS):
            array = array + weights[name.replace(_BIAS, _SECOND_BIAS)]
        converted[name] = array.transpose(2, 3, 1, 0) if array.ndim == 4 else array.T
    return converted


def from_keras(names: Sequence[str], arrays: Sequence[NDArray[Any]]) -> Weights:
    if len(names) != len(arrays):
        raise ValueError(
            f"The TensorFlow policy has {len(arrays)} tensors, but the model that its settings "
            f"describe has {len(names)}. Under Keras 3, stock RLlib saves only some of them: "
            "train with TF_USE_LEGACY_KERAS=1, or with a zoo model."
        )
    weights = {}
    for name, array in zip(names, arrays, strict=True):
        weights[name] = np.array(array.transpose(3, 2, 0, 1) if array.ndim == 4 else array.T)
        if name.endswith(_BIAS):
            weights[name.replace(_BIAS, _SECOND_BIAS)] = np.zeros_like(array)
    return weights


def stock_fc_names(model_config: Mapping[str, Any]) -> list[str]:
    """Return the tensors of RLlib's Keras FC network, in its order, under their names in torch.

    An eager policy stores them as a bare list. Keras lists the layers furthest from an output
    first, and the actor's before the critic's.
    """
    count = len(model_config["fcnet_hiddens"]) + len(model_config["post_fcnet_hiddens"])
    has_log_std = bool(model_config["free_log_std"])
    actor = [*(f"_hidden_layers.{index}" for index in range(count)), "_logits"]
    critic = [f"_value_branch_separate.{index}" for index in range(count)]
    critic = [*critic * (not model_config["vf_share_layers"]), "_value_branch"]
    # Joining the log-stds to the means is one more layer after the actor's.
    depths = {layer: depth + has_log_std for depth, layer in enumerate(reversed(actor))}
    depths |= {layer: depth for depth, layer in enumerate(reversed(critic))}
    layers = sorted(actor + critic, key=lambda layer: -depths[layer])
    dense = [f"{layer}._model.0.{key}" for layer in layers for key in ("weight", "bias")]
    return ["_append_free_log_std.log_std"] * has_log_std + dense
