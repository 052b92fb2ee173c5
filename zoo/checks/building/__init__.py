"""How RLlib builds each kind of model."""

from typing import Any

from ray.rllib.core.rl_module import MultiRLModule, MultiRLModuleSpec, RLModule, RLModuleSpec

from ...core.network import Network
from ...registry import lookup, torch_models
from ...rllib.classes import module_class_for
from ...rllib.common.kinds import is_modelv2_class
from ...rllib.old_stack.catalog import model_class_of
from ...spaces.parts import Space
from .builder import Builder, ModuleBuilder
from .specs import module_class_of, require_catalog, require_spaces_of


def builder_for(
    model: Any, observation_space: Space, action_space: Space, options: dict[str, Any]
) -> Builder:
    if isinstance(model, MultiRLModuleSpec):
        raise TypeError("This is a MultiRLModuleSpec: check each of its rl_module_specs.")
    spec = model if isinstance(model, RLModuleSpec) else RLModuleSpec()
    catalog_class = options.pop("catalog_class", None) or spec.catalog_class
    require_catalog(catalog_class)
    require_spaces_of(spec, observation_space, action_space)
    if model is spec:
        model = spec.module_class or module_class_of(catalog_class)
    model_class = _class_of(model) if isinstance(model, str) else model
    if not isinstance(model_class, type):
        raise TypeError(
            f"Give a model's class or name, or an RLModuleSpec, not a {type(model).__name__} "
            "object: building the model is part of the check. Its options go in as keywords."
        )
    if issubclass(model_class, Network):
        model_class = module_class_for(model_class)
    if issubclass(model_class, MultiRLModule):
        raise TypeError(f"{model_class.__name__} is a MultiRLModule: check each module in it.")
    if issubclass(model_class, RLModule):
        spaces = observation_space, action_space
        return ModuleBuilder(model_class, *spaces, options, spec.model_config, catalog_class)
    if not is_modelv2_class(model_class):
        raise TypeError(
            f"{model_class.__name__} cannot be checked: a model extends TorchRLModule, "
            "TorchModelV2, TFModelV2 or zoo.Network."
        )
    if catalog_class:
        raise ValueError(f"{model_class.__name__} is a ModelV2, which takes no catalog_class.")
    from .modelv2 import ModelV2Builder

    return ModelV2Builder(model_class, observation_space, action_space, options)


def _class_of(name: str) -> Any:
    if name not in torch_models() and (found := model_class_of({"custom_model": name})) != name:
        return found
    return module_class_for(lookup(name))
