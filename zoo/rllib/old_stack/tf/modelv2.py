"""Serves a network's Keras version as a TFModelV2, on the old stack."""

import logging
from collections.abc import Collection, Mapping
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from ray.rllib.models.tf.tf_modelv2 import TFModelV2, tf, tf1

from ....core.freezing import frozen_in
from ....core.side_effects import random_state_kept
from ....weights.keras import to_keras
from ....weights.snapshot import Weights
from ...common.adapter import returns_in
from ...common.algorithms import features_of, require_supported
from ...common.tf_runtime import require_extra
from ...common.tf_variables import read_variables, write_variables
from ..adapter import OldStackAdapter
from ..catalog import other_framework_advice

logger = logging.getLogger(__name__)

BUILT_BY_OWN_POLICY = ContextVar("built_by_own_policy", default=False)
"""Set by the zoo's policy classes while they make their models."""

_APPO_TARGET = "target_func"
_USE_CONFIGURE = "Set the model with zoo.configure(config, name), and not as a custom_model"


class ZooTFModel(OldStackAdapter, TFModelV2):
    """A network as a TFModelV2. The torch network is the blueprint of the Keras `base_model`."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        require_extra()
        from .networks import KerasNetwork

        # RLlib seeds torch only for torch policies, but NumPy always.
        seed = np.random.randint(2**31)
        with random_state_kept():
            torch.default_generator.manual_seed(seed)
            super().__init__(*arguments, **keywords)
        spec = self.zoo_policy.spec
        features = features_of(spec.network_class, spec.options, {})
        require_supported(spec.algorithm or "PPO", "tensorflow", features)
        if spec.algorithm != "" and not BUILT_BY_OWN_POLICY.get():
            self._require_fit_for_stock_policy()
        self._session = tf1.get_default_session()
        built = KerasNetwork(self.zoo_policy.network)
        self.base_model, self._layers, self._variables = built.model, built.layers, built.variables
        self._follow_freezing()

    def get_initial_state(self) -> list[NDArray[np.float32]]:
        return [tensor.numpy() for tensor in self._as_list(self.zoo_policy.initial_state())]

    def forward(
        self, input_dict: Mapping[str, Any], state: list[Any], seq_lens: Any
    ) -> tuple[Any, list[Any]]:
        from .nan_check import checked_logits
        from .tensors import finish, finish_gated

        policy, observation = self.zoo_policy, self._observation(input_dict)
        x, decides = self._read(observation, input_dict)
        state = [tf.convert_to_tensor(tensor) for tensor in self._as_list(self._by_tower(state))]
        further = [decides] if policy.gate else state
        logits, self._last.result, *next_state = self.base_model([*x, *further])
        logits = checked_logits(logits, self.variables())
        if policy.gate:
            return finish_gated(policy, logits, observation, decides), []
        return finish(policy, logits, observation), next_state

    def require_trainable(self, batch: Mapping[str, Any]) -> list[Any]:
        """Check a training batch. A graph has to run the tensors that this returns."""
        return self._read(self._observation_in_training(batch), batch, returns_in(batch))[0]

    def value_function(self) -> Any:
        return tf.reshape(self._last.get(), [-1])

    def variables(self, as_dict: bool = False) -> Any:
        return dict(self._variables) if as_dict else list(self._variables.values())

    def trainable_variables(self, as_dict: bool = False) -> Any:
        frozen = frozen_in(self.zoo_policy.network)
        free = {name: variable for name, variable in self._variables.items() if name not in frozen}
        return free if as_dict else list(free.values())

    def get_weights(self) -> list[NDArray[Any]]:
        """Return the values of `variables()`, in graph mode too."""
        return read_variables(self.variables(), self._session)

    def set_weights(self, arrays: Collection[NDArray[Any]]) -> None:
        write_variables(self.variables(), arrays, self._session)

    def load_weights(self, weights: Weights) -> None:
        converted = to_keras(weights)
        self.set_weights([converted[name] for name in self._variables])

    def set_frozen(self, frozen: Collection[str]) -> None:
        super().set_frozen(frozen)
        self._follow_freezing()

    def parameters(self) -> None:
        """Refuse a torch config. RLlib calls this on torch models, and gives no other sign."""
        raise ValueError(
            f"{type(self).__name__} is a TensorFlow model, but the config's framework is torch. "
            f"{other_framework_advice(type(self), False)} "
            "zoo.configure(config.framework('tf2'), name)."
        )

    def _require_fit_for_stock_policy(self) -> None:
        if self.name == _APPO_TARGET and frozen_in(self.zoo_policy.network):
            raise ValueError(
                f"RLlib leaves frozen layers out of APPO's target network. {_USE_CONFIGURE}."
            )
        # No error, since a policy class of the user's may bring its own optimizer.
        if tf.executing_eagerly() and "tf_keras" not in tf.keras.Model.__module__:
            logger.warning(
                "RLlib's own tf2 policy cannot make its optimizer under Keras 3. %s, or start "
                "Python with TF_USE_LEGACY_KERAS=1.",
                _USE_CONFIGURE,
            )

    def _read(
        self, observation: Any, batch: Mapping[str, Any], returns: Any = None
    ) -> tuple[list[Any], Any]:
        """Return the network's inputs, checked, and under a gate whether each row decides."""
        from .nan_check import checked_inputs
        from .tensors import read, read_gate

        policy = self.zoo_policy
        x = read(policy, observation, self._previous(batch))
        decides = read_gate(policy.gate, observation) if policy.gate else None
        x = checked_inputs(policy, observation, x, decides, self._defers_errors, returns)
        return x, decides

    def _follow_freezing(self) -> None:
        """Freeze in Keras and in the graph what the blueprint has frozen."""
        free = self.trainable_variables(as_dict=True)
        for layer in self._layers.values():
            layer.trainable = any(self._layers[name] is layer for name in free)
        if self.graph:  # There a policy trains all that is in this collection.
            frozen = {id(v) for name, v in self._variables.items() if name not in free}
            trainable = self.graph.get_collection_ref(tf1.GraphKeys.TRAINABLE_VARIABLES)
            trainable[:] = [variable for variable in trainable if id(variable) not in frozen]
