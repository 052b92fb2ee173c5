"""Finds out which model a call of `configure` means: a zoo model, or a user's own ModelV2."""

import logging
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from ... import registry
from ..common.adapter import Adapter
from ..common.kinds import is_modelv2_class, is_users
from ..common.model_config import ZOO_OPTIONS
from ..old_stack.catalog import model_class_of
from .given import model_of_policy, warn_of_dropped
from .record import as_the_user_left

logger = logging.getLogger(__name__)


def named_in(
    config: AlgorithmConfig, module_id: str | None, has_weights: bool
) -> dict[str | None, str | type]:
    """The config's own `custom_model`s: one for all policies under None, or else by policy."""
    before = as_the_user_left(config)
    policy_ids = list(config.policies) if module_id is None else [module_id]
    models = {key: model_of_policy(before, key) for key in policy_ids}
    named = {key: model["custom_model"] for key, model in models.items() if model["custom_model"]}
    if not named:
        raise ValueError(
            "The config has no custom_model. Name a model, as in zoo.configure(config, 'zoo_fc'), "
            "or call config.training(model={'custom_model': ...}) first."
        )
    if others := ", ".join(sorted(models.keys() - named.keys())):
        lack = f"These policies have no custom_model, and so are left to RLlib: {others}."
        if has_weights:
            raise ValueError(
                f"{lack} They would get none of the weights. Give each a custom_model, such as "
                "'zoo_fc' for RLlib's own, or configure one policy at a time, with module_id."
            )
        if config.enable_rl_module_and_learner:
            logger.warning("%s Its default stack ignores their `model` settings.", lack)
    if module_id is None and all(model == before.model for model in models.values()):
        return {None: resolve(before.model["custom_model"])}
    return {key: resolve(model) for key, model in named.items()}


def resolve(model: Any) -> str | type:
    """A zoo model's name, or else a ModelV2's class."""
    if isinstance(model, str) and model not in registry.networks:
        model = model_class_of({"custom_model": model})
    if not (isinstance(model, type) and is_modelv2_class(model)):
        try:
            registry.lookup(model)
        except (TypeError, ValueError) as error:
            raise type(error)(
                f"{error} A ModelV2 goes by its class, or a name that RLlib knows."
            ) from None
        return model
    if issubclass(model, Adapter) and not any(map(is_users, model.__mro__[:-1])):
        return min(name for name, own in registry.networks.items() if own is model.network_class)
    return model


def options_for(
    model: str | type, config: AlgorithmConfig, module_id: str | None
) -> dict[str, Any]:
    """The user's `custom_model_config`, unless it was written for another model."""
    settings = model_of_policy(as_the_user_left(config), module_id)
    named, options = settings["custom_model"], dict(settings[ZOO_OPTIONS] or {})
    if named is None or is_named(model, config, module_id):
        return options
    warn_of_dropped(options, named)
    return {}


def is_named(model: str | type, config: AlgorithmConfig, module_id: str | None) -> bool:
    """Whether it is the user's `custom_model`."""
    named = model_of_policy(as_the_user_left(config), module_id)["custom_model"]
    try:
        return resolve(named) == model
    except (TypeError, ValueError):
        return False
