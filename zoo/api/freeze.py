"""`zoo.freeze` and `zoo.unfreeze`."""

from collections.abc import Callable
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm

from ..core.freezing import Layers, frozen_with, require_globs, select
from ..rllib.common.adapter import zoo_policy_of
from ..rllib.config.apply import record_freeze
from ..rllib.policies.live import map_models
from ..rllib.policies.updating import freeze_in, zoo_parameters


def freeze(target: Any, layers: Layers, *, module_id: str | None = None) -> None:
    """Stop these layers from training, in a model or in every copy that an algorithm has of it.

    Args:
        target: A built Algorithm, a Policy or a model.
        layers: A glob over the layers' names, a list of globs, or "hidden" for all but the heads.
        module_id: The one policy to change. By default every zoo model changes, or else yours.
    """
    _change(target, module_id, layers, lambda names, frozen: frozen_with(names, frozen, layers))


def unfreeze(target: Any, layers: Layers = "*", *, module_id: str | None = None) -> None:
    """Let these layers train again, in a model or in every copy that an algorithm has of it.

    Args:
        target: A built Algorithm, a Policy or a model.
        layers: A glob over the layers' names, a list of globs, or "hidden" for all but the heads.
        module_id: The one policy to change. By default every zoo model changes, or else yours.
    """
    _change(target, module_id, layers, lambda names, frozen: frozen - select(names, layers))


def _change(
    target: Any,
    module_id: str | None,
    layers: Layers,
    choose: Callable[[list[str], set[str]], set[str]],
) -> None:
    models = zoo_parameters(target, module_id)
    for policy_id, is_users in map_models(target, lambda x: zoo_policy_of(x) is None).items():
        if is_users and policy_id in models:
            require_globs(models[policy_id][0], layers)
    # Every model's globs are checked before any model changes.
    for policy_id, frozen in {key: choose(*names) for key, names in models.items()}.items():
        freeze_in(target, policy_id, frozen)
        if isinstance(target, Algorithm):
            record_freeze(target, policy_id)
