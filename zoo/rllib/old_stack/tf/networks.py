"""The architectures in Keras.

A torch network is the blueprint. It has checked the options and the spaces, and gives each layer
its name, its size and its first weights. Only the arithmetic is written again here.
"""

from collections.abc import Callable
from functools import partial, singledispatchmethod
from typing import Any

import tensorflow as tf
import tf_keras as keras
from torch import nn

from ....core.network import Network
from ....layers.dense import MLP, FreeLogStdHead
from ....layers.inputs import Inputs
from ....networks.impala import ImpalaEncoder
from ....networks.lstm import StepEncoder
from ....spaces.images import Image
from ....weights.keras import to_keras

_ACTIVATIONS: dict[type[nn.Module], Any] = {
    nn.Tanh: "tanh",
    nn.ReLU: "relu",
    nn.LeakyReLU: partial(tf.nn.leaky_relu, alpha=nn.LeakyReLU().negative_slope),
    nn.ELU: "elu",
    nn.SELU: "selu",
    nn.GELU: "gelu",
    nn.SiLU: "swish",
    nn.Mish: "mish",
    nn.Sigmoid: "sigmoid",
    nn.Softplus: "softplus",
    nn.Identity: None,
}
_INITIALIZERS = {
    "weight": "kernel_initializer",
    "bias": "bias_initializer",
    "weight_ih_l0": "kernel_initializer",
    "weight_hh_l0": "recurrent_initializer",
    "bias_ih_l0": "bias_initializer",
}


class KerasNetwork:
    """The Keras version of a torch network.

    `model` maps the inputs and then the state to the logits, the values and the next state.

    Its rows are steps. With memory they are equally long sequences, end to end. With a gate, the
    last input says which rows decide, and only those get logits.
    """

    def __init__(self, network: Network) -> None:
        self._names = {module: name for name, module in network.named_modules()}
        self._first = to_keras({name: t.numpy() for name, t in network.state_dict().items()})
        self._owners: dict[str, tuple[keras.layers.Layer, int]] = {}
        self._x = {
            part.name: keras.Input(part.shape, name=f"input_{index}")
            for index, part in enumerate(network.inputs)
        }
        self._state = {
            tower: [keras.Input(t.shape, name=f"{tower}.{key}") for key, t in tensors.items()]
            for tower, tensors in network.initial_state().items()
        }
        self._next_state: list[tf.Tensor] = []

        inputs = [*self._x.values(), *tf.nest.flatten([*self._state.values()])]
        self._decides = None
        if network.options.gate is not None:
            self._decides = keras.Input((), dtype=tf.bool, name="decides")
            inputs.append(self._decides)

        if network.options.vf_share_layers:
            critic = self._tower(network.shared)
            actor = self._deciding(critic, "shared")
        else:
            whole = self._x
            self._x = {
                part.name: self._deciding(whole[part.name], f"input_{index}")
                for index, part in enumerate(network.actor_inputs)
            }
            actor = self._tower(network.actor)
            self._x = whole
            critic = self._tower(network.critic)
        logits = self._dense(network.policy_head)(actor)
        if isinstance(network.policy_head, FreeLogStdHead):
            logits = self._log_std("policy_head.log_std")(logits)
        self.model = keras.Model(
            inputs,
            [logits, self._dense(network.value_head)(critic), *self._next_state],
            name=type(network).__name__,
        )
        self.layers = {name: self._owners[name][0] for name in self._first}
        """By the torch name of each tensor that they hold, like `variables`."""
        self.variables = {
            name: layer.weights[self._owners[name][1]] for name, layer in self.layers.items()
        }

    @singledispatchmethod
    def _tower(self, tower: nn.Module) -> tf.Tensor:
        raise ValueError(f"{type(tower).__name__} has no TensorFlow version. Use it with torch.")

    @_tower.register
    def _mlp(self, mlp: MLP) -> tf.Tensor:
        features = self._join(mlp, [], mlp.inputs)
        for layer in mlp.layers:
            features = self._dense(layer, _ACTIVATIONS[type(mlp.activation)])(features)
        return features

    @_tower.register
    def _impala(self, encoder: ImpalaEncoder) -> tf.Tensor:
        features = self._join(encoder, [*map(self._resnet, encoder.resnets)], encoder.vectors)
        return self._dense(encoder.dense, "relu")(features)

    @_tower.register
    def _lstm(self, tower: StepEncoder) -> tf.Tensor:
        encoded = [self._tower(part) for part in (tower.cnn, tower.mlp) if part is not None]
        rows = self._join(tower, encoded, tower.previous)
        memory: Any = tower.lstm
        state, size = self._state[self._names[tower]], memory.hidden_size
        sequences = self._step(tower, "sequences", _as_sequences)([rows, state[0]])
        settings = {"return_sequences": True, "return_state": True, "unit_forget_bias": False}
        lstm = self._layer(keras.layers.LSTM, memory, size, **settings)
        outputs, *next_state = lstm(sequences, initial_state=state)
        self._next_state += next_state
        return self._step(tower, "steps", lambda x: tf.reshape(x, [-1, size]))(outputs)

    def _deciding(self, rows: tf.Tensor, name: str) -> tf.Tensor:
        if self._decides is None:
            return rows
        choose = keras.layers.Lambda(lambda pair: tf.boolean_mask(*pair), name=f"gate.{name}")
        return choose([rows, self._decides])

    def _resnet(self, resnet: Any) -> tf.Tensor:
        image = resnet.image
        maps = self._step(resnet, "image", partial(_as_image, image))(self._x[image.part.name])
        for stage in resnet.stages:
            maps = self._stage(stage, maps)
        layers, name = keras.layers, self._names[resnet]
        pooling = layers.GlobalAveragePooling2D if resnet.pooling == "average" else layers.Flatten
        return pooling(name=f"{name}.{resnet.pooling}")(layers.ReLU(name=f"{name}.relu")(maps))

    def _stage(self, stage: Any, maps: tf.Tensor) -> tf.Tensor:
        maps = self._conv(stage.conv)(maps)
        maps = keras.layers.MaxPool2D(3, 2, "same", name=self._names[stage.pool])(maps)
        for block in stage.blocks:
            name = self._names[block]
            change = keras.layers.ReLU(name=f"{name}.relu")(maps)
            change = self._conv(block.conv2)(self._conv(block.conv1, "relu")(change))
            maps = keras.layers.Add(name=f"{name}.add")([maps, change])
        return maps

    def _join(self, owner: nn.Module, features: list[tf.Tensor], inputs: Inputs) -> tf.Tensor:
        tensors = features + [self._x[part.name] for part in inputs]
        if len(tensors) == 1 and len(tensors[0].shape) == 2:
            return tensors[0]
        return self._step(owner, "join", _as_one_vector)(tensors)

    def _dense(self, linear: Any, activation: Any = None) -> keras.layers.Layer:
        return self._layer(keras.layers.Dense, linear, linear.out_features, activation)

    def _conv(self, conv: Any, activation: Any = None) -> keras.layers.Layer:
        settings = {"padding": "same", "activation": activation}
        return self._layer(keras.layers.Conv2D, conv, conv.out_channels, 3, **settings)

    def _layer(self, kind: Any, module: nn.Module, *arguments: Any, **settings: Any) -> Any:
        name = self._names[module]
        keys = [key for key in _INITIALIZERS if f"{name}.{key}" in self._first]
        for key in keys:
            settings[_INITIALIZERS[key]] = keras.initializers.Constant(self._first[f"{name}.{key}"])
        layer = kind(*arguments, name=name, **settings)
        self._owners |= {f"{name}.{key}": (layer, index) for index, key in enumerate(keys)}
        return layer

    def _log_std(self, name: str) -> keras.layers.Layer:
        layer = FreeLogStd(name=name)
        self._owners[name] = layer, 0
        return layer

    def _step(self, owner: nn.Module, name: str, function: Callable[[Any], Any]) -> Any:
        """Wrap a function as a named Keras layer without weights."""
        return keras.layers.Lambda(lambda x: function(x), name=f"{self._names[owner]}.{name}")


class FreeLogStd(keras.layers.Layer):
    """Appends log-stds that no input affects to a Gaussian's means."""

    def build(self, shape: tf.TensorShape) -> None:
        self.log_std = self.add_weight("log_std", shape[-1:], initializer="zeros")

    def call(self, means: tf.Tensor) -> tf.Tensor:
        return tf.concat([means, tf.zeros_like(means) + self.log_std], axis=1)


def _as_one_vector(tensors: list[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.reshape(x, [-1, x.shape[1:].num_elements()]) for x in tensors], axis=1)


def _as_sequences(rows_and_state: list[tf.Tensor]) -> tf.Tensor:
    rows, state = rows_and_state
    return tf.reshape(rows, [tf.shape(state)[0], -1, int(rows.shape[1])])


def _as_image(image: Image, pixels: tf.Tensor) -> tf.Tensor:
    """Put the channels last, with any leading axes before the image's own, as in torch."""
    per_frame = image.part.shape[-1] if image.has_trailing_channels else 1
    pixels = tf.reshape(pixels, [-1, image.channels // per_frame, *image.plane, per_frame])
    pixels = tf.transpose(pixels, [0, 2, 3, 1, 4])
    return tf.reshape(pixels, [-1, *image.plane, image.channels]) / image.scale
