"""Reads a policy from its folder, from this process, or from a config."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.evaluation.rollout_worker import RolloutWorker
from ray.rllib.policy.policy import Policy
from ray.rllib.utils.filter import MeanStdFilter
from ray.rllib.utils.serialization import space_from_dict
from ray.rllib.utils.spaces.space_utils import get_original_space

from ....spaces.parts import Space
from ....weights.snapshot import Filter, Preprocessing
from ...common.adapter import Adapter
from ...common.kinds import has_network, model_of
from ...common.model_config import MODELV2_DEFAULTS
from ...common.tf_variables import read_variables, session_of
from ...old_stack.adapter import modelv2_config
from ...old_stack.catalog import DISTRIBUTION, model_class_of
from ...old_stack.connectors import CopyStep, RequireLegalAction
from ...old_stack.offsets import with_offsets
from ..filters import read_filter
from ..older_ray import is_preview_policy, keeps_filter_on_worker, preview_refusal
from ..pickles import decode_array, unpickle
from ..pipelines import is_trained, mapping_of, trains_critic
from ..saved import Saved, copy_weights, without_network
from ..stand_ins import drop_lost_initializers, require_trusted
from .saved import SavedModelV2

_KNOWN_STEPS = {
    CopyStep.NAME,
    RequireLegalAction.NAME,
    *(f"{name}Connector" for name in ("ObsPreprocessor", "StateBuffer", "ConvertToNumpy")),
    *(f"{name}AgentConnector" for name in ("ViewRequirement", "ClipReward")),
    *(f"{name}ActionsConnector" for name in ("Normalize", "Clip", "Immutable")),
}

_FILTER = "MeanStdObservationFilterAgentConnector"
_FILTER_SETTINGS = "demean", "destd", "clip"

# Every torch or TensorFlow policy stores one of these.
_NETWORK_KEYS = {"_optimizer_variables", "_exploration_state"}


def read_policy_folder(folder: Path, trust: bool) -> Saved:
    state = unpickle(folder / "policy_state.pkl", "weights", "policy_spec", trust=trust)
    if is_preview_policy(state):
        raise preview_refusal(folder)
    spec = state["policy_spec"]
    # An older Ray lacks some of the settings that today's models read.
    config = spec["config"] | {"model": MODELV2_DEFAULTS | spec["config"]["model"]}
    space = with_offsets(_read_space(spec["observation_space"]), config["model"])
    actions = _read_space(spec["action_space"])
    trained = folder.parent.name != "policies" or is_trained(folder.name, config)
    if not state.keys() & _NETWORK_KEYS:
        return replace(without_network(spec["policy_class"], space, actions), is_trained=trained)
    preprocessing = _preprocessing(space, config, state.get("connector_configs", {}))
    if keeps_filter_on_worker(config):
        preprocessing = _with_workers_filter(preprocessing, folder, trust)
    model = config["model"]
    drop_lost_initializers(model)
    require_trusted([model, state["weights"]])
    saved = SavedModelV2(
        model_class_of(model), model, space, actions, {}, preprocessing, is_trained=trained
    )
    saved, weights = replace(saved, mapping=mapping_of(config)), state["weights"]
    if config["framework"] == "torch":
        return replace(saved, weights=copy_weights(weights))
    return saved.with_keras(list(weights.values()) if isinstance(weights, dict) else weights)


def read_policy(policy: Policy) -> Saved:
    with session_of(policy):
        saved = read_model(model_of(policy))
    pipelines = {"agent": policy.agent_connectors, "action": policy.action_connectors}
    states = {name: pipeline.to_state() for name, pipeline in pipelines.items() if pipeline}
    preprocessing = _preprocessing(policy.observation_space, policy.config, states)
    return replace(saved, observation_space=policy.observation_space, preprocessing=preprocessing)


def read_model(model: Any) -> Saved:
    if not has_network(model):
        return without_network(type(model), model.observation_space, model.action_space)
    config, is_zoo = model.model_config, isinstance(model, Adapter)
    if is_zoo:  # Its options may have come as keywords.
        config = modelv2_config(model.zoo_policy.spec)
    preprocessing = Preprocessing(get_original_space(model.obs_space), is_known=False)
    saved = SavedModelV2(
        type(model), config, model.obs_space, model.action_space, {}, preprocessing
    )
    if model.framework == "torch":
        return replace(saved, weights=copy_weights(model.state_dict()))
    return saved.with_keras(model.get_weights() if is_zoo else read_variables(model.variables()))


def untrained_models(config: AlgorithmConfig) -> dict[str, Any]:
    _, env_creator = Algorithm._get_env_id_and_creator(config.env, config)
    policy_class = config.algo_class.get_default_policy_class(config)
    config.resources(num_gpus=0)
    worker = RolloutWorker(
        env_creator=env_creator, default_policy_class=policy_class, config=config
    )
    worker.stop()
    return {key: model_of(worker.policy_map[key]) for key in sorted(worker.policy_map.keys())}


def _read_space(stored: Any) -> Space:
    _require_no_pickles(stored)
    return space_from_dict(stored)


def _require_no_pickles(stored: Any) -> None:
    """Raise if an array in a serialized space holds a pickle, which RLlib's decoder would run."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            if key in ("low", "high", "nvec") and not isinstance(value, dict):
                decode_array(value)
            else:
                _require_no_pickles(value)
    elif isinstance(stored, list | tuple):
        for value in stored:
            _require_no_pickles(value)
    elif not isinstance(stored, str | int | float | frozenset | np.ndarray | np.generic | None):
        raise ValueError(f"The checkpoint has a {type(stored).__name__} inside a serialized space.")


def _with_workers_filter(preprocessing: Preprocessing, folder: Path, trust: bool) -> Preprocessing:
    file = folder.parent.parent / "algorithm_state.pkl"
    if folder.parent.name != "policies" or not file.exists():
        raise FileNotFoundError(
            f"The checkpoint is incomplete: the policy at {folder} was trained with an observation "
            "filter and enable_connectors=False, so the filter is in its Algorithm's "
            f"{file.name}, which is missing. Give the Algorithm's whole checkpoint."
        )
    stored = unpickle(file, "worker", trust=trust)["worker"]["filters"][folder.name]
    if type(stored) is not MeanStdFilter or stored.no_preprocessor:
        step = f"the observation_filter {type(stored).__name__}"
        return replace(preprocessing, other_steps=(*preprocessing.other_steps, step))
    state = vars(stored) | {"running_stats": [vars(stored.running_stats)]}
    return replace(preprocessing, filters={None: read_filter(state, *_FILTER_SETTINGS)})


def _preprocessing(
    model_space: Space, config: Mapping[str, Any], connectors: Mapping[str, Any]
) -> Preprocessing:
    """Return a policy's preprocessing, from its config and the states of its two pipelines."""
    steps = {name: state for _, pipeline in connectors.values() for name, state in pipeline}
    filters: dict[Any, Filter] = {}
    for name in (_FILTER, f"Concurrent{_FILTER}"):
        if name in steps:
            filters[None] = read_filter(steps.pop(name), *_FILTER_SETTINGS)
    other_steps = [name for name in steps if name not in _KNOWN_STEPS]
    if config["model"].get("custom_action_dist") not in (None, DISTRIBUTION):
        other_steps.append("custom_action_dist")
    if config.keys() & {"dueling", "twin_q"}:  # The ModelV2's output is then no policy's.
        other_steps.append("the old stack's heads for DQN or SAC")
    clipping = steps.get("ClipRewardAgentConnector", {})
    return Preprocessing(
        get_original_space(model_space),
        filters,
        config["normalize_actions"],
        config["clip_actions"],
        clipping.get("sign") or clipping.get("limit") or False,
        tuple(other_steps),
        trains_critic=trains_critic(config),
    )
