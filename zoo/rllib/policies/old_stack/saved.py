"""A ModelV2 as RLlib stores it, and the RLModule that is its equal."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from ray.rllib.models import ModelCatalog
from ray.rllib.utils.spaces.space_utils import get_original_space

from ....core.side_effects import random_state_kept
from ....networks.fc import FreezableFC
from ....weights import stock
from ....weights.keras import from_keras, keras_names, stock_fc_names
from ....weights.snapshot import Filter, Named, Preprocessing, Snapshot
from ...bridge.building import build_model
from ...bridge.module import ModelV2Module
from ...bridge.observations import Observations, warn_of_unsorted_keys
from ...bridge.options import options_from, settings_from
from ...classes import module_class_for
from ...common.model_config import (
    MODELV2_DEFAULTS,
    ZOO_OPTIONS,
    changed,
    modelv2_spec,
    module_config,
)
from ...old_stack.catalog import register_with_ray
from ...old_stack.preprocessor import ram_parts
from ..saved import Saved
from ..stand_ins import require_imported

_STOCK_FC_MODULES = ("rllib.models.torch.fcnet", "rllib.models.tf.fcnet")

_HELD = "model."
_OWN_DISTRIBUTION = "custom_action_dist"
# RLlib's settings that change what a model computes, and no weight's shape.
_ABOUT_OUTPUTS = {
    "fcnet_activation",
    "post_fcnet_activation",
    "conv_activation",
    "_disable_preprocessor_api",
}

_KERAS_NETWORK = type("KerasNetwork", (), {})
"""Stands for any other of RLlib's own TensorFlow models."""


class SavedModelV2(Saved):
    """A stored ModelV2. Its `model_class` is None for one that the old stack picks by itself."""

    @property
    def filter_reads_float32(self) -> bool:
        """Whether the preprocessor has changed the observation before any filter reads it."""
        return get_original_space(self.observation_space) is not self.observation_space

    def with_keras(self, arrays: list[Any]) -> Self:
        """Return a copy whose weights are converted from a TensorFlow model's variables."""
        saved = replace(self, is_tensorflow=True)
        if self.is_zoo:
            with random_state_kept():
                names = keras_names(self._as_zoo_module().untrained_model().state_dict())
        elif self._is_keras_fc():
            names, saved = stock_fc_names(self.model_config), replace(saved, model_class=None)
        else:
            names = [f"variable_{index}.value" for index in range(len(arrays))]
            saved = replace(saved, model_class=self.model_class or _KERAS_NETWORK)
        return replace(saved, weights=from_keras(names, arrays))

    def build(self) -> Any:
        self._require_class()
        if self.is_tensorflow and self.model_class:
            return (self._as_zoo_module() if self.is_zoo else self.as_module()).build()
        return super().build()

    def as_module(self) -> Saved:
        self._require_class()
        is_plain = not self._own_methods() and (self.is_zoo or self._stock_fc())
        if not (self.is_tensorflow or (is_plain and not self._has_own_distribution)):
            return self._as_held_model()
        if methods := self._own_methods():
            raise ValueError(
                f"The checkpoint's model has its own {methods}, which only RLlib's old stack can "
                "run. Use Policy.from_checkpoint for it."
            )
        if self.is_zoo:
            return self._as_zoo_module()
        if fc := self._stock_fc():
            warn_of_unsorted_keys(get_original_space(self.observation_space))
            flat = spaces.Box(-np.inf, np.inf, (sum(part.size for part in self._inputs()),))
            settings, preprocessing = {ZOO_OPTIONS: fc.options}, self._stock_preprocessing()
            return Saved(
                module_class_for(FreezableFC),
                settings,
                flat,
                self.action_space,
                fc.weights,
                preprocessing,
            )
        raise ValueError(
            f"The checkpoint holds {self.name}. From TensorFlow, only zoo models and "
            "RLlib's fully connected network run here: use Policy.from_checkpoint for this one."
        )

    def untrained_model(self) -> Any:
        register_with_ray([])
        config = self.model_config | {"custom_model": self.model_class}
        _, outputs = ModelCatalog.get_action_dist(self.action_space, config, framework="torch")
        return build_model(self.observation_space, self.action_space, outputs, config)

    def snapshot(self) -> Snapshot:
        snapshot = super().snapshot()
        if self.is_tensorflow:
            return snapshot
        return replace(snapshot, as_named=Named(self.name, self.weights, self._own_settings()))

    @property
    def _has_own_distribution(self) -> bool:
        return _OWN_DISTRIBUTION in self.preprocessing.other_steps

    def _own_settings(self) -> dict[str, Any]:
        settings = changed(self.model_config, MODELV2_DEFAULTS)
        custom = settings.pop(ZOO_OPTIONS, None) or {}
        asked = {key: x for key, x in settings.items() if key in _ABOUT_OUTPUTS} | custom
        # A layer or an array among them is never equal to its copy.
        return {key: x for key, x in asked.items() if isinstance(x, str | float | int | None)}

    def _as_held_model(self) -> Saved:
        preprocessing = self._stock_preprocessing()
        others = tuple(step for step in preprocessing.other_steps if step != _OWN_DISTRIBUTION)
        # A filter works on what the preprocessor made, so then the actor does the flattening.
        space = self.observation_space if preprocessing.filters else preprocessing.observation_space
        options = options_from(self.model_config | {"custom_model": self.model_class})
        weights = {f"{_HELD}{name}": array for name, array in self.weights.items()}
        preprocessing = replace(preprocessing, other_steps=others)
        return SavedBridge(
            ModelV2Module, {ZOO_OPTIONS: options}, space, self.action_space, weights, preprocessing
        )

    def _layers(self) -> Snapshot:
        if self.is_zoo:
            return self._as_zoo_module()._layers()
        snapshot = super()._layers()
        if not self._stock():
            return snapshot
        warn_of_unsorted_keys(get_original_space(self.observation_space))
        return replace(snapshot, preprocessing=self._stock_preprocessing())

    def _require_class(self) -> None:
        require_imported(self.model_class)
        if isinstance(self.model_class, str) and "." not in self.model_class:
            raise ValueError(
                f"The checkpoint names its model {self.model_class!r}, which is not registered. "
                "Register it first, as the training script did."
            )

    def _is_keras_fc(self) -> bool:
        config, space = self.model_config, self.observation_space
        chosen = self.model_class or ModelCatalog._get_v2_model_class(space, config, "torch")
        is_wrapped = any(config[key] for key in ("use_lstm", "use_attention", "no_final_linear"))
        return getattr(chosen, "__module__", "").endswith(_STOCK_FC_MODULES) and not is_wrapped

    def _as_zoo_module(self) -> Saved:
        network_class, preprocessing = self.model_class.network_class, self.preprocessing
        settings = module_config(modelv2_spec(network_class, self.model_config, {}))
        if preprocessing.filters and ram_parts(self.observation_space):
            preprocessing = replace(preprocessing, other_steps=("AtariRamPreprocessor",))
        spaces = preprocessing.observation_space, self.action_space
        return Saved(
            module_class_for(network_class), settings, *spaces, self.weights, preprocessing
        )

    def _stock(self) -> stock.Stock | None:
        settings = MODELV2_DEFAULTS | self.model_config
        if not settings["fcnet_hiddens"]:  # Its layers are then all of `post_fcnet_hiddens`.
            settings["fcnet_activation"] = settings["post_fcnet_activation"]
        layers = stock.read_stock(self.weights, settings)
        rescaled = ram_parts(self.observation_space)
        if layers and rescaled and not self.preprocessing.filters:
            return stock.absorb_ram_scaling(layers, self._inputs(), rescaled)
        return layers

    def _stock_fc(self) -> stock.Stock | None:
        layers = self._stock()
        return layers if layers and layers.architecture == stock.FULLY_CONNECTED else None

    def _stock_preprocessing(self) -> Preprocessing:
        rescaled = ram_parts(self.observation_space)
        if not rescaled:
            return self.preprocessing
        columns = np.concatenate([np.full(p.size, p in rescaled) for p in self._inputs()])
        filters = {
            key: _before_ram_scaling(f, columns) for key, f in self.preprocessing.filters.items()
        }
        return replace(self.preprocessing, filters=filters)


class SavedBridge(Saved):
    """A stored ModelV2Module, which runs a user's ModelV2 on the default stack."""

    def build(self) -> Any:
        require_imported(self._held().model_class)
        return super().build()

    def snapshot(self) -> Snapshot:
        return replace(self._held().snapshot(), keeps_its_names=True)

    def _held(self) -> SavedModelV2:
        settings = settings_from(self.model_config[ZOO_OPTIONS])
        space = Observations(self.observation_space, settings).model_space
        weights = {
            name.removeprefix(_HELD): array
            for name, array in self.weights.items()
            if name.startswith(_HELD)
        }
        preprocessing = self.preprocessing
        if settings[_OWN_DISTRIBUTION]:
            preprocessing = replace(
                preprocessing, other_steps=(*preprocessing.other_steps, _OWN_DISTRIBUTION)
            )
        model_class = settings["custom_model"]
        return SavedModelV2(model_class, settings, space, self.action_space, weights, preprocessing)


def _before_ram_scaling(trained: Filter, columns: Any) -> Filter:
    """Return the filter that equals (x - 128) / 128 in these columns, followed by this one."""
    mean = np.where(columns, trained.mean * 128 + 128, trained.mean)
    return replace(trained, mean=mean, std=np.where(columns, trained.std * 128, trained.std))
