"""Puts a user's own ModelV2 into a config."""

import inspect
import logging
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import torch
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from torch import nn

from ...core.options import Options
from ...core.randomness import random_state_kept
from ...suggestions import suggest
from ...weights.snapshot import Found
from ..bridge.module import ModelV2Module, has_custom_loss
from ..bridge.options import FREEZE, IS_ONE_OF_SEVERAL, SETTINGS, options_from
from ..common.algorithms import ON_POLICY, algorithm_of
from ..common.model_config import MODELV2_DEFAULTS, ZOO_OPTIONS
from ..default_stack.learner import AddsCustomLoss
from . import given
from .choice import Choice
from .install import apply
from .naming import is_named, options_for
from .record import RECORD, Record, as_the_user_left
from .searches import searched
from .trial import trial_models

logger = logging.getLogger(__name__)

_OF_CONFIGURE = "weights", "freeze", "module_id", "source_id"
_OF_THE_CONFIG = "_disable_preprocessor_api", "_disable_action_flattening"


@dataclass(frozen=True)
class _ModelV2Choice(Choice):
    @property
    def all_options(self) -> dict[str, Any]:
        return {}  # None of them means to the zoo what its name may suggest.

    @property
    def learner_mixin(self) -> type:
        return AddsCustomLoss

    @property
    def reads_next_observations(self) -> bool:
        return has_custom_loss(self.options[SETTINGS]["custom_model"])

    def misreads_sharing(self, config: AlgorithmConfig) -> bool:
        return False


def install_modelv2(
    config: AlgorithmConfig,
    model_class: type,
    keywords: dict[str, Any],
    sources: dict[str, Found],
    module_id: str | None,
) -> None:
    freeze = keywords.pop("freeze", None)
    settings = _settings(as_the_user_left(config), model_class, keywords, module_id)
    if not config.enable_rl_module_and_learner:
        if sources or freeze:
            raise ValueError(
                f"For a ModelV2 of your own, weights and freeze need the default stack, where "
                f"{model_class.__name__} runs unchanged. Remove config.api_stack(...)."
            )
        if module_id is None:
            vars(config).pop(RECORD, Record()).undo(config)
            config.model = settings
        elif keywords or not is_named(model_class, config, module_id):
            raise ValueError(
                f"On the old stack, zoo.configure cannot give {model_class.__name__} or its "
                f"options to the policy {module_id!r} alone. Set them in that policy's "
                "PolicySpec, or remove config.api_stack(...)."
            )
        return
    algorithm = algorithm_of(config)
    _require_carries_over(model_class, algorithm)
    given.refuse_searches(settings | settings[ZOO_OPTIONS] | {ZOO_OPTIONS: {}})
    options = options_from(settings) | {FREEZE: freeze, IS_ONE_OF_SEVERAL: len(config.policies) > 1}
    choice = _ModelV2Choice(ModelV2Module, options, sources, algorithm=algorithm)
    trial = config.copy(copy_frozen=False)
    apply(trial, choice, module_id, Options())
    is_searched = searched(given.seen_by_the_model(config))
    for key, module in {} if is_searched else trial_models(trial, ModelV2Module.setup).items():
        if module_id in (None, key):
            _examine(module, algorithm)
    apply(config, choice, module_id, Options())


def _settings(
    config: AlgorithmConfig, model_class: type, keywords: dict[str, Any], module_id: str | None
) -> dict[str, Any]:
    """The old stack's `model` dict. A keyword is RLlib's, if RLlib has it and the class has not."""
    settings = given.model_of_policy(config, module_id)
    own = options_for(model_class, config, module_id)
    parameters = inspect.signature(model_class).parameters
    for key in keywords.keys() - {*MODELV2_DEFAULTS, *parameters, *own}:
        takes_any = any(x.kind is x.VAR_KEYWORD for x in parameters.values())
        if not takes_any or get_close_matches(key, _OF_CONFIGURE):
            raise ValueError(
                f"Unknown keyword {key!r}. {suggest(key, [*_OF_CONFIGURE, *[*parameters][5:]])} If "
                f"{model_class.__name__} reads it, put it into custom_model_config."
            )
    if config.enable_rl_module_and_learner:
        asked = given.seen_by_the_model(config)
        searches = asked.pop(ZOO_OPTIONS, {})  # RLlib itself hands these to the module.
        own = {key: value for key, value in own.items() if key not in searches}
        keywords = asked | keywords
    for key, value in keywords.items():
        (settings if key in MODELV2_DEFAULTS and key not in parameters else own)[key] = value
    flags = {key: True for key in _OF_THE_CONFIG if getattr(config, key)}
    return settings | flags | {"custom_model": model_class, ZOO_OPTIONS: own}


@random_state_kept()
def _examine(module: ModelV2Module, algorithm: str) -> None:
    """Try the model in each way that training will call it, so that its faults show now."""
    if fault := module.feeder.fault_on_random_input:
        logger.warning(
            "%s\nIf the environment never gives such values, narrow its observation space. "
            "Otherwise mend the model, or training will fail in the same way.",
            fault,
        )
    module.feeder.try_out(module.model, rows=1)  # As an env runner with one environment calls it.
    if module.feeder.is_stateful:
        module.feeder.try_out_padding(module.model)
    if has_custom_loss(type(module.model)):
        module.feeder.try_out_loss(module.model, is_ppo=algorithm == "PPO")
    module.make_target_networks()
    with random_state_kept():  # The two may draw the same noise.
        first = module.feeder.try_out(module.model).logits
    if not torch.allclose(first, module.feeder.try_out(module.target).logits, equal_nan=True):
        logger.warning(
            "Two copies of %s with the same weights give different outputs: it keeps something "
            "outside its state_dict(). So no checkpoint of it, of either stack, acts as it did.",
            type(module.model).__name__,
        )


def _require_carries_over(model_class: type, algorithm: str) -> None:
    if not issubclass(model_class, nn.Module):
        raise ValueError(
            f"{model_class.__name__} is no torch module, and the default stack runs nothing else. "
            "Keep it on the old stack, with config.api_stack(False, False)."
        )
    if algorithm not in ON_POLICY:
        raise ValueError(
            f"A ModelV2 carries over to the default stack under PPO, APPO and IMPALA, but not "
            f"under {algorithm}. For that, write it as a zoo.Network, or use a zoo model."
        )
