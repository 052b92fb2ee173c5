"""Reads the policies in a checkpoint folder, with no Ray and no environment."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.utils.serialization import space_from_dict

from .catalog import model_class_of
from .handling import FILTER, is_trained, module_handling, policy_handling
from .offsets import with_offsets
from .pickles import unpickle
from .saved import Saved, copy_weights, saved_module

_CONSTRUCTOR = "class_and_ctor_args.pkl"
_MODULES = Path("learner_group/learner/rl_module")
_PIPELINE = "env_to_module_connector"


def read_checkpoint(folder: Path) -> dict[str, Saved]:
    """The policies of an Algorithm, a Policy, an RLModule or a MultiRLModule, by ID."""
    if not folder.exists():
        raise FileNotFoundError(f"There is no checkpoint at {folder}: that path does not exist.")
    if any(folder.glob("policy_state.*")):
        return {_policy_id(folder): _read_policy(folder)}
    if policies := _subfolders(folder / "policies"):
        return {policy.name: _read_policy(policy) for policy in policies}
    if any(folder.glob("module_state.*")):
        return _read_modules(folder)
    if (folder / _MODULES).is_dir():
        return _read_modules(folder / _MODULES)
    if (folder / "checkpoint").is_dir():  # What `zoo train` leaves.
        return read_checkpoint(folder / "checkpoint")
    raise ValueError(f"{folder} is not an RLlib checkpoint with weights. {_advice(folder)}")


def _read_policy(folder: Path) -> Saved:
    state = unpickle(folder / "policy_state.pkl", "weights", "policy_spec")
    spec = state["policy_spec"]
    config = spec["config"]
    space = with_offsets(space_from_dict(spec["observation_space"]), config["model"])
    saved = Saved(
        model_class_of(config["model"]),
        config["model"],
        space,
        space_from_dict(spec["action_space"]),
        {},
        policy_handling(space, config, state.get("connector_configs", {})),
        is_trained=folder.parent.name != "policies" or is_trained(folder.name, config),
    )
    weights = state["weights"]
    if config["framework"] == "torch":
        return replace(saved, weights=copy_weights(weights))
    return saved.with_keras(list(weights.values()) if isinstance(weights, dict) else weights)


def _read_modules(folder: Path) -> dict[str, Saved]:
    if modules := [child for child in _subfolders(folder) if (child / _CONSTRUCTOR).exists()]:
        return {module.name: _read_module(module) for module in modules}
    is_named = (folder.parent / _CONSTRUCTOR).exists()
    return {folder.name if is_named else DEFAULT_MODULE_ID: _read_module(folder)}


def _read_module(folder: Path) -> Saved:
    module_class, (_, arguments) = _constructor(folder)
    if "rl_module_specs" in arguments:
        raise FileNotFoundError(f"The checkpoint is incomplete: {folder} has no module in it.")
    saved = saved_module(module_class, arguments, unpickle(folder / "module_state.pkl"))
    # Even if only the module's folder was named, its algorithm knows how it was run.
    root = folder.parents[len(_MODULES.parts)] if folder.parent.match(str(_MODULES)) else None
    if root is None or not (root / _CONSTRUCTOR).exists():
        return saved
    _, ([config], _) = _constructor(root)
    handling = module_handling(folder.name, saved.observation_space, config, *_read_pipeline(root))
    return replace(saved, handling=handling, is_trained=is_trained(folder.name, config))


def _read_pipeline(root: Path) -> tuple[Any, dict[Any, Any]]:
    """The env-to-module pipeline's arguments, and its filter's state. Offline runs have none."""
    for folder in (root / "env_runner" / _PIPELINE, root / _PIPELINE):
        if folder.is_dir():
            _, arguments = _constructor(folder)
            has_filter = any(cls.__name__ == FILTER for cls, *_ in arguments[1]["connectors"])
            return arguments, unpickle(folder / FILTER / "state.pkl") if has_filter else {}
    return None, {}


def _constructor(folder: Path) -> tuple[Any, Any]:
    stored = unpickle(folder / _CONSTRUCTOR, "class", "ctor_args_and_kwargs")
    return stored["class"], stored["ctor_args_and_kwargs"]


def _policy_id(folder: Path) -> str:
    return folder.name if folder.parent.name == "policies" else DEFAULT_MODULE_ID


def _subfolders(folder: Path) -> list[Path]:
    return sorted(child for child in folder.glob("[!.]*") if child.is_dir())


def _advice(path: Path) -> str:
    if path.is_file():
        return "Give a folder, as written by Algorithm.save, Tune, or a Policy or an RLModule."
    below = sorted(
        {file.parent for depth in ("*", "*/*") for file in path.glob(f"{depth}/algorithm_state.*")}
    )
    if below:
        return f"It holds {len(below)}: give one of them, such as {below[-1]}."
    return "Give a folder written by Algorithm.save, Tune, or a Policy or an RLModule."
