"""Loads weights into a built zoo model, or changes which of them train."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.connectors.env_to_module import MeanStdFilter

from ...core.freezing import freezable_in, frozen_in
from ...layers.pretrained import Pretrained, pretrained_in
from ...suggestions import pick
from ...weights.fitting import Fit, fit
from ...weights.report import TransferReport
from ...weights.snapshot import Filter, Snapshot, Weights, WeightSource
from ..common.adapter import zoo_policy_of
from ..common.kinds import is_live
from ..common.versions import pipeline_of
from ..default_stack import own_modules
from ..default_stack.base import BaseModule
from ..default_stack.own_modules import is_own_module_class
from .copies import for_each_copy, on_learners, on_runners, wait_for_learners
from .filters import set_statistics
from .live import map_models, policies_of, read_live
from .saved import copy_weights

_BUILD_AGAIN = (
    "Build again, with zoo.configure(config, name, weights=algorithm, freeze=...) and the model's "
    "other options."
)


def zoo_parameters(
    target: Any, module_id: str | None = None
) -> dict[str, tuple[list[str], set[str]]]:
    """Name the parameters, and the frozen ones, of `module_id`'s model or else of each zoo model.

    A user's RLModule counts unasked only where there is no zoo model: it may be a fixed opponent.
    """
    if not is_live(target):
        raise TypeError(
            f"The target must be a built Algorithm, a Policy or a model, not a "
            f"{type(target).__name__}. For a config, use zoo.configure(config, name, weights=..., "
            "freeze=...)."
        )
    models = map_models(target, _parameters)
    found = {key: names for key, names in models.items() if names}
    if not found:
        raise ValueError(
            "The target has no zoo model. If it is RLlib's FC network, move its weights into one: "
            "zoo.configure(config, 'zoo_fc', weights=target, freeze=...). If it is a ModelV2 of "
            "your own, give its class in place of 'zoo_fc', on the default stack."
        )
    if module_id in models and module_id not in found:
        raise ValueError(
            f"The policy {module_id!r} has no zoo model. These have one: {', '.join(found)}."
        )
    if module_id is not None:
        return {module_id: pick(found, module_id, "module_id")}
    is_own = map_models(target, lambda model: is_own_module_class(type(model)))
    return {key: names for key, names in found.items() if not is_own[key]} or found


def load_into(target: Any, sources: Mapping[str, WeightSource]) -> dict[str, TransferReport]:
    """Load each policy's source, and return its report. An error leaves the target as it was."""
    wait_for_learners(target)
    parameters, live = map_models(target, _parameters), read_live(target)
    fetched = map_models(target, _pretrained_layers)
    fresh = {
        key: [name for name in names[1] if not name.startswith(fetched[key])]
        for key, names in parameters.items()
        if names
    }
    fits = {
        key: fit(source, live[key].snapshot(), fresh[key], takes_filter=bool(policies_of(target)))
        for key, source in sources.items()
        if live[key].has_network
    }
    return {policy_id: _apply(target, policy_id, fitted) for policy_id, fitted in fits.items()}


def try_loading(model: Any, source: WeightSource) -> None:
    """Raise what an algorithm's build would, with a model that has no filter around it yet."""
    if isinstance(source, Snapshot):
        source = replace(
            source, preprocessing=replace(source.preprocessing, filters={}, other_steps=())
        )
    load_into(model, dict.fromkeys(zoo_parameters(model), source))


def load_pretrained(target: Any, policy_ids: Collection[str]) -> None:
    """Fetch each pretrained encoder's weights once, here, and hand them to every copy."""
    fetch = cache(Pretrained.fetch_weights)
    for policy_id in policy_ids:
        network = read_live(target)[policy_id].build().zoo_policy.network
        for layer in pretrained_in(network).values():
            layer.backbone.load_state_dict(fetch(layer.model_name))
        weights = copy_weights(network.state_dict())
        _apply(target, policy_id, Fit(weights, {}, TransferReport([], {}, [])))


def freeze_in(target: Any, policy_id: str, frozen: Collection[str]) -> None:
    """Freeze exactly these parameters."""
    if isinstance(target, Algorithm) and target.config.num_learners > 1:
        raise ValueError(
            "With several learners, what trains is fixed at build: their gradient exchange "
            f"cannot change. {_BUILD_AGAIN}"
        )
    if getattr(target, "inference_only", False):
        raise ValueError(
            "This module is an env runner's copy, which never trains. Pass the algorithm."
        )
    if map_models(target, lambda model: bool(getattr(model, "graph", None)))[policy_id]:
        raise ValueError(f"In graph mode, what trains is fixed at build. {_BUILD_AGAIN}")
    wait_for_learners(target)

    def on_policy(policy: Any) -> None:
        from .old_stack.updating import freeze_policy

        freeze_policy(frozen, policy)

    for_each_copy(target, policy_id, partial(_set_frozen, frozen), on_policy)
    if isinstance(target, Algorithm) and target.learner_group is not None:
        on_learners(target, lambda learner: learner._log_trainable_parameters())


def _parameters(model: Any) -> tuple[list[str], set[str]] | None:
    if isinstance(model, BaseModule):
        network = model.own_network
    elif policy := zoo_policy_of(model):
        network = policy.network
    else:
        return own_modules.parameters_of(model) if is_own_module_class(type(model)) else None
    return freezable_in(network), frozen_in(network)


def _set_frozen(frozen: Collection[str], model: Any) -> None:
    if is_own_module_class(type(model)):
        own_modules.freeze_exactly(model, frozen)
    else:
        model.set_frozen(frozen)


def _load_weights(weights: Weights, model: Any) -> None:
    if is_own_module_class(type(model)):
        own_modules.load_weights(model, weights)
    else:
        model.load_weights(weights)


def _pretrained_layers(model: Any) -> tuple[str, ...]:
    """Return the prefixes of the pretrained layers, which need no source to be frozen."""
    policy = zoo_policy_of(model)
    return tuple(f"{name}." for name in pretrained_in(policy.network)) if policy else ()


def _apply(target: Any, policy_id: str, fitted: Fit) -> TransferReport:
    def on_policy(policy: Any) -> None:
        from .old_stack.updating import load_policy

        load_policy(fitted, policy)

    for_each_copy(target, policy_id, partial(_load_weights, fitted.weights), on_policy)
    if isinstance(target, Algorithm) and target.learner_group is not None:
        on_learners(target, partial(_reset_optimizers, policy_id))
        if fitted.filters:
            load = partial(_load_filters, fitted.filters)
            on_runners(target, lambda runner: load(runner._env_to_module))
            load(pipeline_of(target))
    return fitted.report


def _reset_optimizers(module_id: str, learner: Any) -> None:
    for _, optimizer in learner.get_optimizers_for_module(module_id):
        optimizer.state.clear()


def _load_filters(filters: dict[Any, Filter], pipeline: Any) -> None:
    [connector] = pipeline[MeanStdFilter]
    connector.get_state()  # It makes its filters on first use.
    for agent, trained in filters.items():
        set_statistics(connector._filters[agent], trained)
