"""Finds out what the default stack's connectors did around a model."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from gymnasium import spaces
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.connectors import env_to_module

from ...spaces.parts import Space, parts_of
from ...weights.snapshot import Preprocessing
from ..common.versions import FlattenObservations, FrameStacking
from ..default_stack.connectors import DEFAULT_TO_MODULE, PrepareLiveStep
from ..default_stack.filters import MeanStdFilter, MergeFor
from ..fast.connectors import BatchForModule
from .filters import read_filter
from .stand_ins import Untrusted, is_stand_in

FILTER = env_to_module.MeanStdFilter.__name__

# These leave the observation as it is.
_NEUTRAL = {PrepareLiveStep, BatchForModule, env_to_module.AgentToModuleMapping, *DEFAULT_TO_MODULE}


def module_preprocessing(
    module_id: str,
    module_space: Space,
    config: Mapping[str, Any],
    pipeline: tuple[Any, Mapping[str, Any]] | None,
    filter_state: Mapping[Any, Any],
) -> Preprocessing:
    """Return a module's preprocessing, from the env-to-module pipeline's constructor arguments."""
    (env_space, _), settings = pipeline or ((module_space, None), {"connectors": []})
    connectors = {cls: kwargs for cls, _, kwargs in settings["connectors"]}
    flattening = connectors.get(FlattenObservations)
    agents: list[Any] = [None]
    agent_spaces = [env_space]
    if env_to_module.AgentToModuleMapping in connectors and isinstance(env_space, spaces.Dict):
        agents = _mapped_to(module_id, list(env_space), config["policy_mapping_fn"])
        agent_spaces = [env_space[agent] for agent in agents[:1]]
        if not agents:
            agents = _fitting(module_space, env_space, flattening)
            agent_spaces = [env_space[agent] for agent in agents]
    env_space = agent_spaces[0]

    understood = _NEUTRAL | {env_to_module.MeanStdFilter, MeanStdFilter, MergeFor}
    flattened = {_is_flattened(agent, flattening) for agent in agents}
    if flattened == {False}:
        understood.add(FlattenObservations)
        flattening = None
    elif flattening and flattened == {True} and _flattens_like_us(flattening, env_space):
        understood.add(FlattenObservations)
    other_steps = [cls.__name__ for cls in connectors if cls not in understood]
    if flattening and any(_layout(space) != _layout(env_space) for space in agent_spaces[1:]):
        is_untrusted = is_stand_in(config["policy_mapping_fn"], Untrusted)
        hint = " (trust=True can tell them apart)" if is_untrusted else ""
        other_steps.append(f"a policy_mapping_fn over agents with different observations{hint}")
    if other_steps or not flattening:
        env_space = module_space
    if config.get("_module_to_env_connector") is not None:
        other_steps.append("module_to_env_connector")

    filters = {
        agent: read_filter(state, "de_mean_to_zero", "de_std_to_one", "clip_by_value")
        for agent, state in filter_state.items()
        if agent in (None, *agents) and state["shape"] is not None  # None: nothing to normalise.
    }
    return Preprocessing(
        env_space,
        filters,
        config["normalize_actions"],
        config["clip_actions"] and not config["normalize_actions"],
        other_steps=tuple(other_steps),
        frames=_stacked_frames(connectors),
        trains_critic=trains_critic(config),
    )


def without_stacking(preprocessing: Preprocessing) -> Preprocessing:
    """Return the preprocessing less its frame stacking, for an actor that stacks by itself."""
    if preprocessing.frames == 1:
        return preprocessing
    box: Any = preprocessing.observation_space
    frame = spaces.Box(box.low[..., :1], box.high[..., :1], dtype=box.dtype)
    others = tuple(step for step in preprocessing.other_steps if step != FrameStacking.__name__)
    return replace(preprocessing, observation_space=frame, other_steps=others)


def _stacked_frames(connectors: Mapping[Any, Any]) -> int:
    *_, last = None, *(cls for cls in connectors if cls not in _NEUTRAL)
    return connectors[last].get("num_frames", 1) if last is FrameStacking else 1


def is_trained(policy_id: str, config: Mapping[str, Any] | AlgorithmConfig) -> bool:
    chosen = config.get("policies_to_train")
    if chosen is None:
        return True
    try:
        return bool(chosen(policy_id, None)) if callable(chosen) else policy_id in chosen
    except ImportError as error:
        # Unlike a logger, this says it once, however many policies there are.
        message = f"A summary counts every policy as trained: policies_to_train cannot run. {error}"
        warnings.warn(message, stacklevel=1)
        return True
    except Exception:  # It needs a real batch, so it trains the policy at least sometimes.
        return True


def trains_critic(config: Mapping[str, Any]) -> bool:
    """Return whether an algorithm with these settings has the values in its loss.

    BC has a beta of 0.
    """
    return bool(
        config.get("beta", 1) and config.get("use_critic", True) and config.get("dueling", True)
    )


def _is_flattened(agent: Any, settings: Mapping[str, Any] | None) -> bool:
    if settings is None:
        return False
    chosen = settings.get("agent_ids") if settings.get("multi_agent") else None
    return chosen is None or agent in chosen


def _flattens_like_us(settings: Mapping[str, Any], space: Space) -> bool:
    # RLlib's one-hot encoding takes no notice of a space's offset.
    has_offset = any(part.starts.any() for part in parts_of(space))
    return not (has_offset or settings.get("keys_to_remove"))


def mapping_of(config: Mapping[str, Any]) -> Any:
    """Return the policy_mapping_fn, for an agent and an episode.

    The old stack also gives it a worker.
    """
    mapping = config.get("policy_mapping_fn")
    is_old = not config.get("enable_rl_module_and_learner")
    return partial(mapping, worker=None) if is_old and callable(mapping) else mapping


def _mapped_to(module_id: str, agents: list[Any], mapping: Any) -> list[Any]:
    """Return the module's agents, or [] if the mapping is a stand-in or needs a real episode."""
    try:
        return [agent for agent in agents if mapping(agent, None) == module_id]
    except Exception:
        return []


def _fitting(
    module_space: Space, env_space: spaces.Dict, flattening: Mapping[str, Any] | None
) -> list[Any]:
    """Return the agents that the module may have served, by the form of their observations."""

    def fits(agent: Any, space: Space) -> bool:
        kind = spaces.Box if _is_flattened(agent, flattening) else type(space)
        return isinstance(module_space, kind) and _size(space) == _size(module_space)

    return [agent for agent, space in env_space.items() if fits(agent, space)] or list(env_space)


def _size(space: Space) -> int | None:
    return spaces.flatdim(space) if space.is_np_flattenable else None


def _layout(space: Space) -> list[Any]:
    return [(part.path, part.shape, part.size, part.starts.tolist()) for part in parts_of(space)]
