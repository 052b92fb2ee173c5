"""Finds out what RLlib's connectors did around a model, and hands filter statistics back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.connectors import env_to_module
from ray.rllib.connectors.common.flatten_observations import FlattenObservations
from ray.rllib.utils.filter import RunningStat
from ray.rllib.utils.spaces.space_utils import get_original_space

from ..spaces.parts import Space, parts_of
from ..weights.snapshot import Filter, Handling
from .connectors import PrepareLiveStep
from .default_stack.filters import MeanStdFilter, MergeFor
from .environment_steps import CopyStep
from .legal_action import RequireLegalAction
from .runner import DEFAULT_TO_MODULE, BatchForModule

FILTER = env_to_module.MeanStdFilter.__name__

# These leave the observation as it is.
_NEUTRAL = {PrepareLiveStep, BatchForModule, env_to_module.AgentToModuleMapping, *DEFAULT_TO_MODULE}
_OLD_STACK_KNOWN = {
    CopyStep.NAME,
    RequireLegalAction.NAME,
    *(f"{name}Connector" for name in ("ObsPreprocessor", "StateBuffer", "ConvertToNumpy")),
    *(f"{name}AgentConnector" for name in ("ViewRequirement", "ClipReward")),
    *(f"{name}ActionsConnector" for name in ("Normalize", "Clip", "Immutable")),
}
_OLD_STACK_FILTER = "MeanStdObservationFilterAgentConnector"


def module_handling(
    module_id: str,
    module_space: Space,
    config: Mapping[str, Any],
    pipeline: tuple[Any, Mapping[str, Any]] | None,
    filter_state: Mapping[Any, Any],
) -> Handling:
    """On the default stack. `pipeline` holds the env-to-module pipeline's constructor arguments."""
    (env_space, _), settings = pipeline or ((module_space, None), {"connectors": []})
    connectors = {cls: kwargs for cls, _, kwargs in settings["connectors"]}
    agents: list[Any] = [None]
    if env_to_module.AgentToModuleMapping in connectors and isinstance(env_space, spaces.Dict):
        agents = _agents_of(module_id, list(env_space), config["policy_mapping_fn"])
        env_space = env_space[agents[0]]

    understood = _NEUTRAL | {env_to_module.MeanStdFilter, MeanStdFilter, MergeFor}
    flattening = connectors.get(FlattenObservations)
    if flattening and _flattens_like_us(flattening, env_space):
        understood.add(FlattenObservations)
    other_steps = [cls.__name__ for cls in connectors if cls not in understood]
    if other_steps or not flattening:
        env_space = module_space
    if config.get("_module_to_env_connector") is not None:
        other_steps.append("module_to_env_connector")

    filters = {
        agent: _filter(state, "de_mean_to_zero", "de_std_to_one", "clip_by_value")
        for agent, state in filter_state.items()
        if agent in (None, *agents) and state["shape"] is not None  # None: nothing to normalise.
    }
    return Handling(
        env_space,
        filters,
        config["normalize_actions"],
        config["clip_actions"] and not config["normalize_actions"],
        other_steps=tuple(other_steps),
    )


def policy_handling(
    model_space: Space, config: Mapping[str, Any], connectors: Mapping[str, Any]
) -> Handling:
    """On the old stack. `connectors` holds the states of a policy's two pipelines."""
    steps = {name: state for _, pipeline in connectors.values() for name, state in pipeline}
    filters: dict[Any, Filter] = {}
    for name in (_OLD_STACK_FILTER, f"Concurrent{_OLD_STACK_FILTER}"):
        if name in steps:
            filters[None] = _filter(steps.pop(name), "demean", "destd", "clip")
    other_steps = [name for name in steps if name not in _OLD_STACK_KNOWN]
    if config["model"].get("custom_action_dist"):
        other_steps.append("custom_action_dist")
    clipping = steps.get("ClipRewardAgentConnector", {})
    return Handling(
        get_original_space(model_space),
        filters,
        config["normalize_actions"],
        config["clip_actions"],
        clipping.get("sign") or clipping.get("limit") or False,
        tuple(other_steps),
    )


def before_ram_scaling(trained: Filter, columns: Any) -> Filter:
    """The one filter that equals (x - 128) / 128 in these columns, followed by this one."""
    mean = np.where(columns, trained.mean * 128 + 128, trained.mean)
    return replace(trained, mean=mean, std=np.where(columns, trained.std * 128, trained.std))


def set_statistics(rllib_filter: Any, trained: Filter) -> None:
    statistics = RunningStat(rllib_filter.running_stats.shape)
    statistics.num_pushes = trained.count
    statistics.mean_array[...] = trained.mean.reshape(statistics.shape)
    squares = trained.std**2 * max(trained.count - 1, 0)
    statistics.sum_sq_diff_array[...] = squares.reshape(statistics.shape)
    rllib_filter.running_stats = statistics
    rllib_filter.reset_buffer()


def is_trained(policy_id: str, config: Mapping[str, Any] | AlgorithmConfig) -> bool:
    chosen = config.get("policies_to_train")
    if chosen is None:
        return True
    try:
        return bool(chosen(policy_id, None)) if callable(chosen) else policy_id in chosen
    except Exception:  # It needs a real batch, so it trains the policy at least sometimes.
        return True


def _filter(state: Mapping[str, Any], *keys: str) -> Filter:
    statistics = RunningStat.from_state(state["running_stats"][0])
    mean, std = (np.ravel(array).astype(np.float64) for array in (statistics.mean, statistics.std))
    centres, scales, clip = (state[key] for key in keys)
    return Filter(statistics.n, mean, std, centres, scales, None if clip == np.inf else clip)


def _flattens_like_us(settings: Mapping[str, Any], space: Space) -> bool:
    # RLlib's one-hot encoding takes no notice of a space's offset.
    has_offset = any(part.starts.any() for part in parts_of(space))
    return not (has_offset or settings.get("keys_to_remove") or settings.get("agent_ids"))


def _agents_of(module_id: str, agents: list[Any], mapping: Any) -> list[Any]:
    """The agents that the module serves, or all if only a real episode could tell."""
    try:
        return [agent for agent in agents if mapping(agent, None) == module_id] or agents
    except Exception:
        return agents
