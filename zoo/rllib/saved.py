"""One policy as RLlib stores it, and its translation into the zoo's terms."""

from dataclasses import asdict, dataclass, field, is_dataclass, replace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from ray.rllib.core.rl_module import RLModule
from ray.rllib.core.rl_module.apis import TargetNetworkAPI
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.models import ModelCatalog
from ray.rllib.models.catalog import MODEL_DEFAULTS
from ray.rllib.utils.spaces.space_utils import get_original_space

from ..randomness import random_state_kept
from ..spaces.parts import Part, Space, parts_of
from ..weights import stock
from ..weights.keras import from_keras, keras_names, stock_fc_names
from ..weights.snapshot import Handling, Snapshot, Weights
from .adapter import Adapter
from .catalog import is_users
from .classes import FreezableFCModule, adapter_for
from .handling import before_ram_scaling
from .model_config import ZOO_OPTIONS, modelv2_options
from .pickles import require_imported
from .preprocessing import ram_parts
from .rlmodule import ZooModule

_STOCK_FC_MODULES = ("rllib.models.torch.fcnet", "rllib.models.tf.fcnet")
_KERAS_NETWORK = type("KerasNetwork", (), {})
"""Stands for any other of RLlib's own TensorFlow models."""


@dataclass(frozen=True)
class Saved:
    """Its weights are copies, so nothing done with it reaches its source."""

    model_class: Any
    """None for the model that the old stack picks by itself."""
    model_config: Any
    observation_space: Space
    action_space: Space
    weights: Weights
    handling: Handling
    module_arguments: dict[str, Any] = field(default_factory=dict)
    """An RLModule's other constructor arguments."""
    is_trained: bool = True
    is_tensorflow: bool = False
    """If so, its weights have been converted, and it runs as its torch twin."""
    has_network: bool = True
    """False for a policy with neither torch nor Keras weights, such as a random one."""

    @property
    def name(self) -> str:
        return getattr(self.model_class, "__name__", self.model_class or "one of RLlib's networks")

    @property
    def filter_reads_float32(self) -> bool:
        """Whether the observation had become float32 by then. If not, it had its space's dtype."""
        space = self.observation_space
        if not self._is_a(RLModule):
            return get_original_space(space) is not space  # If the preprocessor has changed it.
        # A filter that comes after the flattening leaves its bounds on the flat space.
        return isinstance(space, spaces.Box) and space.dtype == np.float32 and space.is_bounded()

    @property
    def is_zoo(self) -> bool:
        return self._is_a(Adapter)

    def with_keras(self, arrays: list[Any]) -> "Saved":
        """With the values of a TensorFlow model's variables."""
        saved = replace(self, is_tensorflow=True)
        if self.is_zoo:
            with random_state_kept():
                names = keras_names(self._as_zoo_module()._new_module().state_dict())
        elif self._is_keras_fc():
            names, saved = stock_fc_names(self.model_config), replace(saved, model_class=None)
        else:
            names = [f"variable_{index}.value" for index in range(len(arrays))]
            saved = replace(saved, model_class=self.model_class or _KERAS_NETWORK)
        return replace(saved, weights=from_keras(names, arrays))

    def build(self) -> Any:
        """The model itself, on the CPU, with these weights."""
        self._require_class()
        if self.is_tensorflow and self.model_class and not self._is_a(RLModule):
            return (self._as_zoo_module() if self.is_zoo else self.as_module()).build()
        with random_state_kept():
            model = self._new_module() if self._is_a(RLModule) else self._new_modelv2()
        tensors = {name: torch.tensor(array) for name, array in self.weights.items()}
        if isinstance(model, TargetNetworkAPI) and tensors.keys() - model.state_dict().keys():
            model.make_target_networks()
        try:
            torch.nn.Module.load_state_dict(model, tensors)
        except RuntimeError as error:
            raise ValueError(
                f"The checkpoint's weights do not fit the {type(model).__name__} that its own "
                f"settings describe. Has that class changed since? {error}"
            ) from None
        return model

    def as_module(self) -> "Saved":
        """The same policy as an RLModule, if it is one or the zoo has its equal."""
        self._require_class()
        if self._is_a(RLModule):
            return self
        if methods := self._own_methods():
            raise ValueError(
                f"The checkpoint's model has its own {methods}, which only RLlib's old stack can "
                "run. Use Policy.from_checkpoint for it."
            )
        if self.is_zoo:
            return self._as_zoo_module()
        if fc := self._stock_fc():
            size = sum(part.size for part in self._inputs())
            return replace(
                self,
                model_class=FreezableFCModule,
                model_config={ZOO_OPTIONS: fc.options},
                observation_space=spaces.Box(-np.inf, np.inf, (size,)),
                weights=fc.weights,
                handling=self._stock_handling(),
            )
        raise ValueError(
            f"The checkpoint holds {self.name}. From the old stack, only zoo models and "
            f"{stock.WHAT_IS_READ} run here: use Policy.from_checkpoint for this one."
        )

    def snapshot(self) -> Snapshot:
        require_imported(self.model_class)
        snapshot = self._layers()
        notes = [*snapshot.notes]
        if note := getattr(self.model_class, "transfer_note", None):
            notes.append(note)
        if methods := self._own_methods():
            notes.append(f"The source has its own {methods}. Only its weights carry over.")
        if (
            self.module_arguments.get("inference_only")
            and "value_head.bias" not in snapshot.weights
        ):
            notes.append("The source is an env runner's copy, with no critic: pass its algorithm.")
        return replace(snapshot, notes=tuple(notes))

    def _own_methods(self) -> str:
        """Those by which a user's subclass computes something other than its base class."""
        return ", ".join(
            f"{cls.__name__}.{name}"
            for cls in getattr(self.model_class, "__mro__", ())
            if is_users(cls)
            for name in vars(cls)
            if "forward" in name or name in ("value_function", "compute_values")
        )

    def _layers(self) -> Snapshot:
        if self.is_zoo:
            saved = self if self._is_a(RLModule) else self._as_zoo_module()
            network = saved.build().wiring.network
            return Snapshot(
                _architecture(type(network)),
                {name: self.weights[name] for name in network.state_dict()},
                vars(network.options),
                list(network.inputs),
                self.action_space,
                saved.handling,
            )
        rest = self._inputs(), self.action_space
        if fc := self._stock_fc():
            handling = self._stock_handling()
            return Snapshot(stock.ARCHITECTURE, fc.weights, fc.options, *rest, handling, fc.notes)
        return Snapshot(self.name, self.weights, {}, *rest, self.handling)

    def _require_class(self) -> None:
        require_imported(self.model_class)
        if isinstance(self.model_class, str) and "." not in self.model_class:
            raise ValueError(
                f"The checkpoint names its model {self.model_class!r}, which is not registered. "
                "Register it first, as the training script did."
            )

    def _is_a(self, base: type) -> bool:
        return isinstance(self.model_class, type) and issubclass(self.model_class, base)

    def _is_keras_fc(self) -> bool:
        config, space = self.model_config, self.observation_space
        chosen = self.model_class or ModelCatalog._get_v2_model_class(space, config, "torch")
        is_wrapped = any(config[key] for key in ("use_lstm", "use_attention", "no_final_linear"))
        return getattr(chosen, "__module__", "").endswith(_STOCK_FC_MODULES) and not is_wrapped

    def _inputs(self) -> list[Part]:
        return parts_of(self.handling.observation_space)

    def _new_module(self) -> RLModule:
        return self.model_class(
            observation_space=self.observation_space,
            action_space=self.action_space,
            model_config=self.model_config,
            **self.module_arguments,
        )

    def _new_modelv2(self) -> Any:
        config = self.model_config | {"custom_model": self.model_class}
        _, outputs = ModelCatalog.get_action_dist(self.action_space, config, framework="torch")
        spaces = self.observation_space, self.action_space
        return ModelCatalog.get_model_v2(*spaces, outputs, config, "torch")

    def _as_zoo_module(self) -> "Saved":
        network_class = self.model_class.network_class
        options = modelv2_options(network_class.Options, self.model_config, {})
        handling = self.handling
        if handling.filters and ram_parts(self.observation_space):
            handling = replace(handling, other_steps=("AtariRamPreprocessor",))
        return replace(
            self,
            model_class=adapter_for(ZooModule, network_class),
            model_config={ZOO_OPTIONS: vars(options)},
            observation_space=handling.observation_space,
            handling=handling,
        )

    def _stock_fc(self) -> stock.StockFC | None:
        given = self.model_config
        defaults = asdict(DefaultModelConfig()) if self._is_a(RLModule) else MODEL_DEFAULTS
        settings = defaults | (vars(given) if is_dataclass(given) else given or {})
        fc = stock.read_stock_fc(self.weights, settings)
        rescaled = ram_parts(self.observation_space)
        if fc and rescaled and not self.handling.filters:
            return stock.absorb_ram_scaling(fc, self._inputs(), rescaled)
        return fc

    def _stock_handling(self) -> Handling:
        rescaled = ram_parts(self.observation_space)
        if not rescaled:
            return self.handling
        columns = np.concatenate([np.full(p.size, p in rescaled) for p in self._inputs()])
        filters = {key: before_ram_scaling(f, columns) for key, f in self.handling.filters.items()}
        return replace(self.handling, filters=filters)


def saved_module(module_class: Any, arguments: dict[str, Any], state: Any) -> Saved:
    """An RLModule on its own, from its constructor's arguments."""
    others = dict(arguments)
    config, space, actions = map(others.pop, ("model_config", "observation_space", "action_space"))
    handling = Handling(space, is_known=False)
    return Saved(module_class, config, space, actions, copy_weights(state), handling, others)


def without_network(owner_class: Any, observation_space: Space, action_space: Space) -> Saved:
    """An RLModule or a Policy that acts by rules of its own."""
    handling = Handling(observation_space, is_known=False)
    return Saved(owner_class, {}, observation_space, action_space, {}, handling, has_network=False)


def copy_weights(state: Any) -> Weights:
    return {
        name: np.array(value.numpy(force=True) if isinstance(value, torch.Tensor) else value)
        for name, value in state.items()
    }


def _architecture(network_class: type) -> str:
    """The class that made the towers, so that `zoo_masked` counts as `zoo_fc`."""
    return next(cls for cls in network_class.__mro__ if "make_actor" in vars(cls)).__name__
