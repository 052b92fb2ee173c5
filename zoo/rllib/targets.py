"""Changes a zoo model in every place where an algorithm keeps a copy of it."""

import sys
import threading
import time
import traceback
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.connectors.agent.synced_filter import SyncedFilterAgentConnector
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core.rl_module import MultiRLModule
from ray.rllib.policy.policy import Policy

from ..weights.freezing import frozen_in
from ..weights.matching import Match, match
from ..weights.report import TransferReport
from ..weights.snapshot import Filter, Snapshot
from .adapter import Adapter
from .handling import set_statistics
from .live import LIVE_KINDS, map_models, pipeline_of, policies_of, read_live
from .model_config import ZOO_OPTIONS
from .old_stack import OldStackAdapter
from .tensorflow import restart_optimizer, session_of

_LEARNER_PATIENCE_S = 120
_BUILD_AGAIN = (
    "Build again, with zoo.configure(config, name, weights=algorithm, freeze=...) and the model's "
    "other options."
)


def zoo_parameters(target: Any) -> dict[str, tuple[list[str], set[str]]]:
    """For each zoo model in the target: the names of its parameters, and of the frozen ones."""
    if not isinstance(target, LIVE_KINDS):
        raise TypeError(
            f"The target must be a built Algorithm, a Policy or a model, not a "
            f"{type(target).__name__}. For a config, use zoo.configure(config, name, weights=..., "
            "freeze=...)."
        )
    found = {key: names for key, names in map_models(target, _parameters).items() if names}
    if not found:
        raise ValueError(
            "The target has no zoo model. If it is RLlib's FC network, move its weights into one: "
            "zoo.configure(config, 'zoo_fc', weights=target, freeze=...)."
        )
    return found


def load_into(target: Any, sources: Mapping[str, Snapshot]) -> dict[str, TransferReport]:
    """By policy ID. All checks come first, so an error leaves the target as it was."""
    _wait_for_learners(target)
    parameters, own = zoo_parameters(target), read_live(target)
    fits = {
        key: match(source, own[key].snapshot(), frozen=parameters[key][1])
        for key, source in sources.items()
        if own[key].has_network
    }
    for policy_id, fit in fits.items():
        _apply(target, policy_id, fit)
    return {policy_id: fit.report for policy_id, fit in fits.items()}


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
    _wait_for_learners(target)
    _for_each_copy(
        target, policy_id, lambda model: model.set_frozen(frozen), partial(_freeze_policy, frozen)
    )
    if isinstance(target, Algorithm) and target.learner_group is not None:
        _on_learners(target, lambda learner: learner._log_trainable_parameters())


def drop_setting(algorithm: Algorithm, name: str) -> None:
    """Remove an attribute from every copy of the config that a checkpoint stores."""

    def drop(owner: Any) -> None:
        config = owner.config
        (config if isinstance(config, dict) else vars(config)).pop(name, None)

    for owner in (algorithm, *policies_of(algorithm).values()):
        drop(owner)
    _on_runners(algorithm, drop)
    if algorithm.learner_group is not None:
        drop(algorithm.learner_group)
        _on_learners(algorithm, drop)


def _parameters(model: Any) -> tuple[list[str], set[str]] | None:
    if not isinstance(model, Adapter):
        return None
    network = model.wiring.network
    return list(dict(network.named_parameters())), frozen_in(network)


def _for_each_copy(
    target: Any, policy_id: str, on_model: Callable[[Any], None], on_policy: Callable[[Any], None]
) -> None:
    def on_module(module: Any) -> None:
        # A runner has none of the modules that only learn.
        module = module.get(policy_id) if isinstance(module, MultiRLModule) else module
        if module is not None:
            on_model(module.unwrapped())

    if isinstance(target, Policy):
        on_policy(target)
    elif isinstance(target, OldStackAdapter):
        on_model(target)
    elif not isinstance(target, Algorithm):
        on_module(target)
    elif target.learner_group is None:
        _on_runners(target, lambda runner: on_policy(runner.get_policy(policy_id)))
    else:
        _on_learners(target, lambda learner: on_module(learner.module))
        _on_runners(target, lambda runner: on_module(runner.module))


def _on_learners(algorithm: Algorithm, function: Callable[[Any], None]) -> None:
    for result in algorithm.learner_group.foreach_learner(function):
        if not result.ok:
            raise result.get()


def _on_runners(algorithm: Algorithm, function: Callable[[Any], None]) -> None:
    for group in (algorithm.env_runner_group, algorithm.eval_env_runner_group):
        if group is not None:
            group.foreach_env_runner(function)


def _apply(target: Any, policy_id: str, fit: Match) -> None:
    _for_each_copy(target, policy_id, partial(_load, fit), partial(_load_policy, fit))
    if isinstance(target, Algorithm) and target.learner_group is not None:
        _on_learners(target, partial(_reset_optimizers, policy_id))
        if fit.filters:
            load = partial(_load_filters, fit.filters)
            _on_runners(target, lambda runner: load(runner._env_to_module))
            load(pipeline_of(target))


def _load(fit: Match, model: Adapter) -> None:
    model.load_weights(fit.weights)


def _load_policy(fit: Match, policy: Policy) -> None:
    with session_of(policy):
        for model in _copies(policy):
            _load(fit, model)
        for optimizer in policy._optimizers:
            if policy.framework == "torch":
                optimizer.state.clear()
            else:
                restart_optimizer(optimizer)
    if fit.filters:
        [connector] = policy.agent_connectors[SyncedFilterAgentConnector]
        set_statistics(connector.filter, fit.filters[None])


def _copies(policy: Policy) -> list[Any]:
    """Its model on each device, and their target networks."""
    if policy.framework == "torch":
        return [*policy.model_gpu_towers, *getattr(policy, "target_models", {}).values()]
    return [model for model in (policy.model, getattr(policy, "target_model", None)) if model]


def _reset_optimizers(module_id: str, learner: Any) -> None:
    for _, optimizer in learner.get_optimizers_for_module(module_id):
        optimizer.state.clear()


def _load_filters(filters: dict[Any, Filter], pipeline: Any) -> None:
    [connector] = pipeline[MeanStdFilter]
    connector.get_state()  # It makes its filters on first use.
    for agent, trained in filters.items():
        set_statistics(connector._filters[agent], trained)


def _freeze_policy(frozen: Collection[str], policy: Policy) -> None:
    for model in getattr(policy, "model_gpu_towers", [policy.model]):
        model.set_frozen(frozen)
    policy.config["model"][ZOO_OPTIONS] = policy.model.model_config[ZOO_OPTIONS]
    if vars(policy).pop("_learn_on_batch_helper", None):  # A trace of the update as it was.
        policy._traced_learn_on_batch_helper = False
        policy._re_trace_counter = 0


def _wait_for_learners(target: Any) -> None:
    if isinstance(target, Algorithm):
        _wait_until_idle(target)
        if target.learner_group is not None:
            _on_learners(target, _wait_until_idle)


def _wait_until_idle(owner: Any) -> None:
    """APPO and IMPALA go on learning in a thread after train() returns.

    RLlib has no way to ask if it is done. It is, once one call of its queue's `get` lasts.
    """
    thread: threading.Thread | None = getattr(owner, "_learner_thread", None)
    deadline, earlier_call = time.monotonic() + _LEARNER_PATIENCE_S, None
    while thread is not None and (top := sys._current_frames().get(thread.ident or 0)):
        frames = (frame for frame, _ in traceback.walk_stack(top))
        call = next((frame for frame in frames if frame.f_code.co_name == "get"), None)
        if call is not None and call is earlier_call:
            return
        if time.monotonic() > deadline:
            raise TimeoutError("The learner is still working through its queue. Try again.")
        earlier_call = call
        time.sleep(0.02)
