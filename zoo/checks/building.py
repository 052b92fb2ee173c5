"""Builds a model from its class, the way that RLlib would."""

import copy
import inspect
from abc import ABC, abstractmethod
from dataclasses import asdict, is_dataclass
from functools import cached_property
from typing import Any, ClassVar

from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.core.rl_module import MultiRLModule, RLModule
from ray.rllib.core.rl_module.apis import QNetAPI, TargetNetworkAPI
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.models import ModelCatalog
from ray.rllib.models.catalog import MODEL_DEFAULTS
from ray.rllib.models.modelv2 import ModelV2
from ray.rllib.models.tf.tf_modelv2 import TFModelV2
from ray.tune.registry import RLLIB_ACTION_DIST, _global_registry

from ..core.network import Network
from ..registry import lookup, torch_models
from ..rllib.classes import module_class_for
from ..rllib.common.adapter import Adapter
from ..rllib.common.model_config import ZOO_OPTIONS
from ..rllib.common.tf_runtime import run_eagerly
from ..rllib.old_stack.catalog import model_class_of
from ..spaces.parts import Space, observation_parts
from .feeding import subject_for
from .modes import seed_everything
from .samples import fixed_size
from .source import option_names
from .subjects import Subject

_NO_PREPROCESSOR = "_disable_preprocessor_api"


class Builder(ABC):
    call: ClassVar[str]
    constructor_advice: str

    def __init__(
        self,
        model_class: Any,
        observation_space: Space,
        action_space: Space,
        options: dict[str, Any],
    ) -> None:
        self.model_class, self.name = model_class, model_class.__name__
        self.observation_space, self.action_space = observation_space, action_space
        self.is_zoo = issubclass(model_class, Adapter)
        if self.is_zoo:
            self.name = model_class.network_class.__name__
            self.constructor_advice = (
                "The zoo runs each tower once as it builds, to size the heads."
            )
        config: Any = options.pop("model_config", {})
        self.options = {**(asdict(config) if is_dataclass(config) else config), **options}  # type: ignore[arg-type]
        self.require_sound_call()

    @cached_property
    def known_options(self) -> set[str]:
        rllibs = {*MODEL_DEFAULTS, *asdict(DefaultModelConfig()), "mask_key"} - {ZOO_OPTIONS}
        return rllibs | option_names(self.model_class)

    def require_sound_call(self) -> None:
        observation_parts(self.observation_space)

    def can_build(self, options: dict[str, Any]) -> bool:
        other = copy.copy(self)
        other.options = options
        try:
            other.build_subject()
        except Exception:
            return False
        return True

    def build_subject(self, seed: int = 0, inference_only: bool = False) -> Subject:
        seed_everything(seed)
        model = self.build(copy.copy(self.options), inference_only)
        subject = subject_for(model, self.options.get("mask_key"), self.observation_space)
        subject.builder = self
        subject.hold_gate_open()
        return subject

    @abstractmethod
    def build(self, options: dict[str, Any], inference_only: bool) -> Any: ...


class ModuleBuilder(Builder):
    call = "cls(observation_space=, action_space=, inference_only=, model_config=, catalog_class=)"
    constructor_advice = "An RLModule makes its layers in setup(), and has no need of __init__."

    def build(self, options: dict[str, Any], inference_only: bool) -> Any:
        module = self.model_class(
            observation_space=self.observation_space,
            action_space=self.action_space,
            inference_only=inference_only,
            model_config={ZOO_OPTIONS: options} if self.is_zoo else self._defaults() | options,
            catalog_class=None,
        )
        if isinstance(module, TargetNetworkAPI) and not (self.is_zoo or inference_only):
            module.make_target_networks()
        return module

    def _defaults(self) -> dict[str, Any]:
        """What an algorithm adds to the model config, and a stateful module has to be given."""
        defaults = {"max_seq_len": MODEL_DEFAULTS["max_seq_len"], "vf_share_layers": False}
        if issubclass(self.model_class, QNetAPI):
            return defaults | SACConfig().model_config | DQNConfig().model_config
        return defaults


class ModelV2Builder(Builder):
    call = "cls(obs_space, action_space, num_outputs, model_config, name, **custom_model_config)"
    constructor_advice = (
        "Call the constructor of each base class first. For a Dict or a Tuple, obs_space is flat: "
        "the environment's is obs_space.original_space."
    )

    def require_sound_call(self) -> None:
        is_flat = not (self.is_zoo or self.options.get(_NO_PREPROCESSOR))
        observation_parts(fixed_size(self.observation_space) if is_flat else self.observation_space)
        name = self.options.get("custom_action_dist")
        if name and not _global_registry.contains(RLLIB_ACTION_DIST, name):
            raise ValueError(
                f"No action distribution is registered as {name!r}. Register its class with "
                "ModelCatalog.register_custom_action_dist(name, cls), and give that name."
            )

    def build(self, options: dict[str, Any], inference_only: bool) -> Any:
        custom = self.custom_options()
        settings = {key: value for key, value in options.items() if key not in custom}
        settings.pop("mask_key", None)
        config = copy.deepcopy(MODEL_DEFAULTS) | {"vf_share_layers": False} | settings
        config |= {"custom_model": self.model_class, ZOO_OPTIONS: custom}
        space = self.observation_space
        if not config[_NO_PREPROCESSOR]:
            preprocessor = ModelCatalog.get_preprocessor_for_space(space, config)
            space = preprocessor.observation_space
        framework = "tf2" if issubclass(self.model_class, TFModelV2) else "torch"
        _, outputs = ModelCatalog.get_action_dist(self.action_space, config, framework=framework)
        return ModelCatalog.get_model_v2(space, self.action_space, outputs, config, framework)

    def custom_options(self) -> dict[str, Any]:
        """The options that are the model's own, and not RLlib's."""
        named = self.named_options()
        rllibs = {_NO_PREPROCESSOR, ZOO_OPTIONS} if self.is_zoo else {*MODEL_DEFAULTS, "mask_key"}
        own = {key: x for key, x in self.options.items() if key in named or key not in rllibs}
        return self.options.get(ZOO_OPTIONS, {}) | own

    def refused_options(self) -> list[str]:
        """Those that a constructor with options of its own does not take."""
        named = self.named_options()
        if not named or any(x.kind is x.VAR_KEYWORD for x in named.values()):
            return []
        return [key for key in self.custom_options() if key not in named]

    def named_options(self) -> dict[str, inspect.Parameter]:
        """The constructor's parameters after RLlib's five."""
        parameters = inspect.signature(self.model_class).parameters.items()
        return {
            name: parameter
            for index, (name, parameter) in enumerate(parameters)
            if index >= 5 or parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)
        }


def builder_for(
    model: Any, observation_space: Space, action_space: Space, options: dict[str, Any]
) -> Builder:
    model_class = _class_of(model) if isinstance(model, str) else model
    if not isinstance(model_class, type):
        raise TypeError(
            f"Give a model's class or name, not a {type(model).__name__} object: building the "
            "model is part of the check. Its options go in as keywords."
        )
    if issubclass(model_class, Network):
        model_class = module_class_for(model_class)
    if issubclass(model_class, MultiRLModule):
        raise TypeError(f"{model_class.__name__} is a MultiRLModule: check each module in it.")
    if issubclass(model_class, RLModule):
        return ModuleBuilder(model_class, observation_space, action_space, options)
    if not issubclass(model_class, ModelV2):
        raise TypeError(
            f"{model_class.__name__} cannot be checked: a model extends TorchRLModule, "
            "TorchModelV2, TFModelV2 or zoo.Network."
        )
    if issubclass(model_class, TFModelV2):
        run_eagerly()
    return ModelV2Builder(model_class, observation_space, action_space, options)


def _class_of(name: str) -> Any:
    if name not in torch_models() and (found := model_class_of({"custom_model": name})) != name:
        return found
    return module_class_for(lookup(name))
