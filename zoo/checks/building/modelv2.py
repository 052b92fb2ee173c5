"""Builds a ModelV2 as the old stack would."""

import copy
import inspect
from typing import Any

from ray.rllib.models import ModelCatalog
from ray.rllib.models.catalog import MODEL_DEFAULTS
from ray.rllib.models.tf.tf_modelv2 import TFModelV2
from ray.tune.registry import RLLIB_ACTION_DIST, _global_registry

from ...rllib.common.model_config import ZOO_OPTIONS, stored_spec
from ...rllib.common.tf_runtime import run_eagerly
from ...spaces.parts import observation_parts
from ..samples import fixed_size
from .builder import Builder

_NO_PREPROCESSOR = "_disable_preprocessor_api"


class ModelV2Builder(Builder):
    call = "cls(obs_space, action_space, num_outputs, model_config, name, **custom_model_config)"
    constructor_advice = (
        "Call the constructor of each base class first. For a Dict or a Tuple, obs_space is flat: "
        "the environment's is obs_space.original_space."
    )

    def require_sound_call(self) -> None:
        if issubclass(self.model_class, TFModelV2):
            run_eagerly()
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
        if self.is_zoo and not self.refuses_other_options():
            custom = stored_spec(self.model_class.network_class) | custom
        config |= {"custom_model": self.model_class, ZOO_OPTIONS: custom}
        space = self.observation_space
        if not config[_NO_PREPROCESSOR]:
            preprocessor = ModelCatalog.get_preprocessor_for_space(space, config)
            space = preprocessor.observation_space
        framework = "tf2" if issubclass(self.model_class, TFModelV2) else "torch"
        _, outputs = ModelCatalog.get_action_dist(self.action_space, config, framework=framework)
        return ModelCatalog.get_model_v2(space, self.action_space, outputs, config, framework)

    def custom_options(self) -> dict[str, Any]:
        """Return the options that are the model's own, and not RLlib's."""
        named = self.named_options()
        rllibs = {_NO_PREPROCESSOR, ZOO_OPTIONS} if self.is_zoo else {*MODEL_DEFAULTS, "mask_key"}
        custom = {key: x for key, x in self.options.items() if key in named or key not in rllibs}
        return self.options.get(ZOO_OPTIONS, {}) | custom

    def refused_options(self) -> list[str]:
        """Name the given options that a constructor with options of its own does not take."""
        if not self.refuses_other_options():
            return []
        return [key for key in self.custom_options() if key not in self.named_options()]

    def refuses_other_options(self) -> bool:
        named = self.named_options().values()
        return bool(named) and not any(x.kind is x.VAR_KEYWORD for x in named)

    def named_options(self) -> dict[str, inspect.Parameter]:
        """Return the constructor's parameters after RLlib's five."""
        parameters = inspect.signature(self.model_class).parameters.items()
        return {
            name: parameter
            for index, (name, parameter) in enumerate(parameters)
            if index >= 5 or parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)
        }
