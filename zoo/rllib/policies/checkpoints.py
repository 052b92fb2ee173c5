"""Reads the policies in a checkpoint folder, with no Ray and no environment."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from ray.rllib.core import DEFAULT_MODULE_ID

from ...weights.folders import whole
from ..common.model_config import as_dict
from .older_ray import is_preview_folder, is_preview_module, preview_refusal, weights_file
from .older_sac import with_fitting_catalog
from .pickles import incomplete, unpickle
from .pipelines import FILTER, is_trained, module_handling
from .saved import Saved, saved_module, without_network
from .stand_ins import Missing, is_stand_in

logger = logging.getLogger(__name__)

_CONSTRUCTOR = "class_and_ctor_args.pkl"
_INDEX = "rllib_checkpoint.json"
_MODULES = Path("learner_group/learner/rl_module")
_PIPELINE = "env_to_module_connector"


class _Policies(Mapping[str, Saved]):
    """One that lacks a file raises only when it is asked for, so the others still serve."""

    def __init__(self, folder: Path, ids: Iterable[str], read: Callable[[Path], Saved]) -> None:
        self._found: dict[str, Saved | FileNotFoundError] = {}
        for key in sorted(set(ids)):
            try:
                self._found[key] = read(folder / key)
            except FileNotFoundError as error:
                self._found[key] = error

    def __getitem__(self, key: str) -> Saved:
        found = self._found[key]
        if isinstance(found, FileNotFoundError):
            raise found
        return found

    def __iter__(self) -> Iterator[str]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)


def read_checkpoint(folder: Path) -> Mapping[str, Saved]:
    """The policies of an Algorithm, a Policy, an RLModule or a MultiRLModule, by ID."""
    folder = whole(folder)
    if not folder.exists():
        raise FileNotFoundError(f"There is no checkpoint at {folder}: that path does not exist.")
    if is_preview_folder(folder):
        raise preview_refusal(folder)
    if any(folder.glob("policy_state.*")):
        return {_policy_id(folder): _read_policy(folder)}
    if policies := [child.name for child in _subfolders(folder / "policies")]:
        return _Policies(folder / "policies", policies + _listed_policies(folder), _read_policy)
    if any(folder.glob("module_state.*")):
        return _read_modules(folder)
    if (folder / _MODULES).is_dir():
        return _read_modules(folder / _MODULES)
    if whole(folder / "checkpoint").is_dir():  # What `zoo train` leaves.
        return read_checkpoint(folder / "checkpoint")
    if _is_from_rllib(folder):
        raise FileNotFoundError(f"The checkpoint is incomplete: {folder} has no weights in it.")
    if (folder / _CONSTRUCTOR).exists() and "model_config" in _constructor(folder)[1][1]:
        return _read_modules(folder)
    raise ValueError(f"{folder} is not an RLlib checkpoint with weights. {_advice(folder)}")


def read_config(folder: Path) -> dict[str, Any]:
    """An Algorithm's settings, or none if it is the folder of a model alone."""
    if (folder / _MODULES).is_dir():
        _, ([config], _) = _constructor(folder)
    elif (folder / "algorithm_state.pkl").exists():
        config = unpickle(folder / "algorithm_state.pkl", "config")["config"]
    else:
        return {}
    return config if isinstance(config, dict) else vars(config)


def _is_from_rllib(folder: Path) -> bool:
    """Whether an Algorithm or a Policy was saved here, even if some of it is gone."""
    return (folder / _INDEX).exists() or any(folder.glob("algorithm_state.*"))


def _listed_policies(folder: Path) -> list[str]:
    try:
        return list(json.loads((folder / _INDEX).read_bytes()).get("policy_ids", []))
    except FileNotFoundError:
        return []
    except ValueError:
        logger.warning("%s is damaged, so a missing policy would go unnoticed.", folder / _INDEX)
        return []


def _read_policy(folder: Path) -> Saved:
    from .old_stack.reading import read_policy_folder

    return read_policy_folder(folder)


def _read_modules(folder: Path) -> Mapping[str, Saved]:
    modules = [child.name for child in _subfolders(folder) if _holds_a_module(child)]
    if modules := modules + _listed_modules(folder):
        return _Policies(folder, modules, _read_module)
    is_named = _holds_a_module(folder.parent)
    return {folder.name if is_named else DEFAULT_MODULE_ID: _read_module(folder)}


def _holds_a_module(folder: Path) -> bool:
    return (folder / _CONSTRUCTOR).exists() or any(folder.glob("module_state.*"))


def _listed_modules(folder: Path) -> list[str]:
    """Those that a MultiRLModule had when it was saved."""
    try:
        _, (_, arguments) = _constructor(folder)
    except FileNotFoundError:
        return []
    except ValueError:
        if not _subfolders(folder):  # It is a module's own, which cannot do without it.
            raise
        logger.warning("%s is damaged, so a missing module would go unnoticed.", folder)
        return []
    return list(arguments.get("rl_module_specs") or [])


def _read_module(folder: Path) -> Saved:
    module_class, (positional, arguments) = _constructor(folder)
    if is_preview_module(positional):
        raise preview_refusal(folder)
    if "rl_module_specs" in arguments:
        raise FileNotFoundError(f"The checkpoint is incomplete: {folder} has no module in it.")
    if issubclass(module_class, torch.nn.Module | Missing):
        weights = unpickle(weights_file(folder))
        saved = saved_module(module_class, with_fitting_catalog(arguments, weights), weights)
        _drop_lost_initializers(as_dict(saved.model_config))
    else:
        spaces = arguments["observation_space"], arguments["action_space"]
        saved = without_network(module_class, *spaces)
    # Even if only the module's folder was named, its algorithm knows how it was run.
    root = folder.parents[len(_MODULES.parts)] if folder.parent.match(str(_MODULES)) else None
    if root is None or not (_is_from_rllib(root) or (root / _CONSTRUCTOR).exists()):
        return saved
    try:
        _, ([config], _) = _constructor(root)
        pipeline = _read_pipeline(root, config)
    except FileNotFoundError as error:
        raise FileNotFoundError(
            f"{error} That says how the policy was run, as with an observation filter. To take "
            f"the bare weights all the same, copy {folder} elsewhere, and give the copy."
        ) from None
    handling = module_handling(folder.name, saved.observation_space, config, *pipeline)
    trained, mapping = is_trained(folder.name, config), config.get("policy_mapping_fn")
    return replace(saved, handling=handling, is_trained=trained, mapping=mapping)


def _drop_lost_initializers(settings: dict[str, Any]) -> None:
    """The stored weights replace whatever these would give."""
    for key, value in settings.items():
        if key.endswith("_initializer") and is_stand_in(value):
            settings[key] = None


def _read_pipeline(root: Path, config: Mapping[str, Any]) -> tuple[Any, dict[Any, Any]]:
    """The env-to-module pipeline's arguments, and its filter's state. Offline runs have none."""
    places = [root / "env_runner" / _PIPELINE, root / _PIPELINE]
    for folder in places:
        if folder.is_dir():
            _, arguments = _constructor(folder)
            if "connectors" not in arguments[1]:
                raise preview_refusal(root)
            has_filter = any(cls.__name__ == FILTER for cls, *_ in arguments[1]["connectors"])
            return arguments, unpickle(folder / FILTER / "state.pkl") if has_filter else {}
    if config.get("_is_online", config.get("input_") == "sampler"):
        raise incomplete(places[0] if config.get("create_local_env_runner", True) else places[1])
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
        return f"Give one of the checkpoints inside it, such as {below[-1]}."
    return "Give a folder written by Algorithm.save, Tune, or a Policy or an RLModule."
