"""One policy as RLlib stores it, and its translation into the zoo's terms."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from ray.rllib.core.rl_module.apis import TargetNetworkAPI

from ...core.side_effects import errors_only, random_state_kept
from ...spaces.images import Image, as_images, layout_of, unusual_images
from ...spaces.parts import Part, Space, parts_of
from ...weights import stock
from ...weights.snapshot import Named, Preprocessing, Snapshot, Weights
from ..common.adapter import Adapter
from ..common.kinds import is_users
from ..common.model_config import MODULE_DEFAULTS, as_dict
from ..default_stack.own_modules import in_target_networks, is_own_module_class
from .stand_ins import require_imported


@dataclass(frozen=True)
class Saved:
    """A stored RLModule. Its weights are copies, so nothing done with it reaches its source."""

    model_class: Any
    model_config: Any
    observation_space: Space
    action_space: Space
    weights: Weights
    preprocessing: Preprocessing
    module_arguments: dict[str, Any] = field(default_factory=dict)
    """An RLModule's other constructor arguments."""
    is_trained: bool = True
    mapping: Any = None
    """Its algorithm's policy_mapping_fn."""
    is_tensorflow: bool = False
    """If so, its weights have been converted, and it runs in torch."""
    has_network: bool = True
    """False for a policy with neither torch nor Keras weights, such as a random one."""

    @property
    def name(self) -> str:
        return getattr(self.model_class, "__name__", self.model_class or "one of RLlib's networks")

    @property
    def filter_reads_float32(self) -> bool:
        # A filter that comes after the flattening leaves its bounds on the flat space.
        space = self.observation_space
        return isinstance(space, spaces.Box) and space.dtype == np.float32 and space.is_bounded()

    @property
    def is_zoo(self) -> bool:
        return isinstance(self.model_class, type) and issubclass(self.model_class, Adapter)

    def as_module(self) -> "Saved":
        """Return the same policy as an RLModule, if it is one or the zoo has its equal."""
        require_imported(self.model_class)
        return self

    def build(self) -> Any:
        """Build the model itself, on the CPU, with these weights."""
        require_imported(self.model_class)
        with random_state_kept(), errors_only("ray"):
            model = self.untrained_model()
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

    def snapshot(self) -> Snapshot:
        require_imported(self.model_class)
        snapshot = self._layers()
        notes = [*snapshot.notes]
        if note := getattr(self.model_class, "transfer_note", None):
            notes.append(note)
        if methods := self._own_methods():
            notes.append(f"The source has its own {methods}. Only its weights carry over.")
        has_critic = any(name.startswith("value_head.") for name in snapshot.weights)
        if self.module_arguments.get("inference_only") and not has_critic:
            notes.append("The source is an env runner's copy, with no critic: pass its algorithm.")
        return replace(snapshot, notes=tuple(notes))

    def _own_methods(self) -> str:
        """Name the methods by which a user's subclass computes other things than its base."""
        return ", ".join(
            f"{cls.__name__}.{name}"
            for cls in getattr(self.model_class, "__mro__", ())
            if is_users(cls)
            for name in vars(cls)
            if "forward" in name or name in ("value_function", "compute_values")
        )

    def _layers(self) -> Snapshot:
        rest = self.action_space, self.preprocessing
        if self.is_zoo:
            policy = self.build().zoo_policy
            spec, network = policy.spec, policy.network
            weights = {name: self.weights[name] for name in network.state_dict()}
            name = architecture_of(spec.network_class)
            # Options that were stored with their class, by 0.1.0 or 0.2.0, lack the field.
            options = {"normalize_raw_images": False} | vars(spec.options)
            if "layout" in options:
                options["layout"] = _stated_layouts(unusual_images(network.modules()))
            return Snapshot(name, weights, options, list(network.inputs), *rest)
        as_named = self._as_named()
        names: Any = {
            "as_named": as_named,
            "keeps_its_names": is_own_module_class(self.model_class),
        }
        if layers := self._stock():
            options = layers.options
            if "conv_filters" in options:  # RLlib reads every image with its channels last.
                images = [x for x in self._inputs() if layout_of(x.raw_shape) != "channels_last"]
                options = options | {"layout": _stated_layouts(as_images(images, "channels_last"))}
            found = layers.architecture, layers.weights, options, self._inputs(), *rest
            return Snapshot(*found, layers.notes, **names)
        return Snapshot(self.name, as_named.weights, {}, self._inputs(), *rest, **names)

    def _as_named(self) -> Named:
        """Return the weights under the model's own names, without a target network's."""
        has_targets = is_own_module_class(self.model_class) and issubclass(
            self.model_class, TargetNetworkAPI
        )
        followers = in_target_networks(self.build()) if has_targets else set()
        return Named(self.name, {k: x for k, x in self.weights.items() if k not in followers}, {})

    def _stock(self) -> stock.Stock | None:
        layers = stock.read_stock(self.weights, MODULE_DEFAULTS | as_dict(self.model_config))
        if layers and not layers.options.get(
            "conv_filters", True
        ):  # RLlib chose, by the image's size.
            layers.options["conv_filters"] = self.build().catalog._model_config_dict["conv_filters"]
        return layers

    def _inputs(self) -> list[Part]:
        return parts_of(self.preprocessing.observation_space)

    def untrained_model(self) -> Any:
        return self.model_class(
            observation_space=self.observation_space,
            action_space=self.action_space,
            model_config=self.model_config,
            **self.module_arguments,
        )


def without_network(owner_class: Any, observation_space: Space, action_space: Space) -> Saved:
    """Describe an RLModule or a Policy that acts by rules of its own."""
    preprocessing = Preprocessing(observation_space, is_known=False)
    return Saved(
        owner_class, {}, observation_space, action_space, {}, preprocessing, has_network=False
    )


def copy_weights(state: Any) -> Weights:
    return {
        name: np.array(value.numpy(force=True) if isinstance(value, torch.Tensor) else value)
        for name, value in state.items()
    }


def _stated_layouts(images: list[Image]) -> dict[str, str] | None:
    """Return the option `layout` in one form, which is equal for models that read alike."""
    return {image.part.name: image.layout for image in images} or None


def architecture_of(network_class: type) -> str:
    """Name the class that made the towers, so that `zoo_masked` counts as `zoo_fc`."""
    return next(cls for cls in network_class.__mro__ if "make_actor" in vars(cls)).__name__
