"""Builds any model from its class, and an RLModule as the default stack would."""

import copy
from abc import ABC, abstractmethod
from dataclasses import asdict, is_dataclass
from functools import cached_property
from typing import Any, ClassVar

from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.core.rl_module.apis import QNetAPI, TargetNetworkAPI

from ...rllib.common.adapter import Adapter
from ...rllib.common.model_config import (
    KEYWORDS,
    MODELV2_DEFAULTS,
    MODULE_DEFAULTS,
    ZOO_OPTIONS,
    as_dict,
    stored_spec,
)
from ...spaces.parts import Space, observation_parts
from ..feeding import subject_for
from ..modes import seed_everything
from ..source import option_names
from ..subjects import Subject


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
        if self.is_zoo:
            self.options = model_class.network_class.with_fetched(self.options)
        self.require_sound_call()

    @cached_property
    def known_options(self) -> set[str]:
        rllibs = {*MODELV2_DEFAULTS, *MODULE_DEFAULTS, "mask_key"} - {ZOO_OPTIONS}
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
        subject.hold_statistics()
        return subject

    @abstractmethod
    def build(self, options: dict[str, Any], inference_only: bool) -> Any: ...


class ModuleBuilder(Builder):
    call = "cls(observation_space=, action_space=, inference_only=, model_config=, catalog_class=)"
    constructor_advice = "An RLModule makes its layers in setup(), and has no need of __init__."

    def __init__(
        self,
        model_class: Any,
        observation_space: Space,
        action_space: Space,
        options: dict[str, Any],
        spec_config: Any,
        catalog_class: type | None,
    ) -> None:
        """`spec_config` is an RLModuleSpec's model config, which the options go on top of."""
        super().__init__(model_class, observation_space, action_space, options)
        self.spec_config, self.catalog_class = as_dict(spec_config), catalog_class
        if not self.is_zoo:
            self.options = self.spec_config | self.options
        if catalog_class:
            self.known_options |= option_names(catalog_class)

    def build(self, options: dict[str, Any], inference_only: bool) -> Any:
        module = self.model_class(
            observation_space=self.observation_space,
            action_space=self.action_space,
            inference_only=inference_only,
            model_config=self._model_config(options),
            catalog_class=self.catalog_class,
        )
        if isinstance(module, TargetNetworkAPI) and not (self.is_zoo or inference_only):
            module.make_target_networks()
        return module

    def _model_config(self, options: dict[str, Any]) -> dict[str, Any]:
        if not self.is_zoo:
            return self._defaults() | options
        key = KEYWORDS if KEYWORDS in self.spec_config else ZOO_OPTIONS
        config = self.spec_config or stored_spec(self.model_class.network_class)
        return config | {key: (self.spec_config.get(key) or {}) | options}

    def _defaults(self) -> dict[str, Any]:
        """Return the settings that an algorithm would add to the model config."""
        defaults = {"max_seq_len": MODELV2_DEFAULTS["max_seq_len"], "vf_share_layers": False}
        if issubclass(self.model_class, QNetAPI):
            return defaults | SACConfig().model_config | DQNConfig().model_config
        return defaults
