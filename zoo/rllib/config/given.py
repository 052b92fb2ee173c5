"""The model settings that a config had before `configure`. Each applies, or the user is told."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import is_dataclass
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from ..common.model_config import MODULE_DEFAULTS, ZOO_OPTIONS, changed
from .searches import WHERE_TO_SEARCH, searched

logger = logging.getLogger(__name__)


def in_model(config: AlgorithmConfig) -> dict[str, Any]:
    """What the user set with `training(model=...)`."""
    return changed(config.model, config.algo_class.get_default_config().model)


def own_model_settings(config: AlgorithmConfig, policy_id: str | None) -> dict[str, Any]:
    """Those by which one policy departs from the config. Its spec may be a plain tuple."""
    spec = config.policies.get(policy_id) if isinstance(config.policies, dict) else None
    overrides = (
        next(iter(spec[3:]), None) if isinstance(spec, tuple | list) else spec and spec.config
    )
    return overrides.get("model", {}) if isinstance(overrides, dict) else {}


def model_of_policy(config: AlgorithmConfig, policy_id: str | None) -> dict[str, Any]:
    return config.model | own_model_settings(config, policy_id)


def seen_by_the_model(config: AlgorithmConfig) -> dict[str, Any]:
    """What the user set in the place that RLlib hands to a model on this stack."""
    if not config.enable_rl_module_and_learner:
        return in_model(config)
    return in_model_config(config._model_config)


def in_model_config(given: Any) -> dict[str, Any]:
    """A DefaultModelConfig has every key, asked for or not."""
    return changed(vars(given), MODULE_DEFAULTS) if is_dataclass(given) else dict(given or {})


def unseen_options(config: AlgorithmConfig, names: Collection[str]) -> dict[str, Any]:
    """Those that the user set in `model`, which a module never sees."""
    if not config.enable_rl_module_and_learner:
        return {}
    seen = seen_by_the_model(config)
    taken = {*seen, *(seen.get(ZOO_OPTIONS) or {})}
    asked = {name: x for name, x in in_model(config).items() if name in names and name not in taken}
    refuse_searches(asked)
    return asked


def refuse_searches(values: Mapping[str, Any]) -> None:
    for name in searched(values):
        raise ValueError(
            f"Bad option {name}: Tune does not look for a search space there. {WHERE_TO_SEARCH}"
        )


def refuse_hidden_searches(config: AlgorithmConfig, keywords: list[Mapping[str, Any]]) -> None:
    """`keywords` are each policy's. A search that any one of them follows is of use."""
    seen = seen_by_the_model(config)
    own = seen.get(ZOO_OPTIONS) or {}
    for name in searched(seen) | searched(own):
        is_fixed = name in own and name not in searched(own)
        if is_fixed or all(name in given for given in keywords):
            rival = f"its value in {ZOO_OPTIONS}" if is_fixed else "the keyword of zoo.configure"
            raise ValueError(
                f"The config searches over {name}, but {rival} wins, so every trial would have "
                "the same network. Remove one of the two."
            )


def warn_of_dropped(settings: Mapping[str, Any], owner: Any) -> None:
    if settings:
        logger.warning(
            "zoo.configure replaces %s, and drops its settings %s. Give those that the zoo model "
            "should have as keywords of zoo.configure.",
            getattr(owner, "__name__", owner),
            ", ".join(settings),
        )
