"""Reads the policies in a checkpoint folder, with no Ray and no environment."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module import RLModule

from ...weights.folders import whole
from ..common.model_config import as_dict
from .modules import saved_module
from .older_ray import is_preview_folder, is_preview_module, preview_refusal, weights_file
from .older_sac import with_fitting_catalog
from .pickles import incomplete, unpickle
from .pipelines import FILTER, is_trained, module_preprocessing
from .saved import Saved, without_network
from .stand_ins import drop_lost_initializers, is_stand_in, require_trusted

logger = logging.getLogger(__name__)

_CONSTRUCTOR = "class_and_ctor_args.pkl"
_INDEX = "rllib_checkpoint.json"
_MODULES = Path("learner_group/learner/rl_module")
_PIPELINE = "env_to_module_connector"


class _Policies(Mapping[str, Saved]):
    """Policies by ID. One that lacks a file or its code raises only when it is asked for."""

    def __init__(
        self, folder: Path, ids: Iterable[str], read: Callable[[Path, bool], Saved], trust: bool
    ) -> None:
        self._found: dict[str, Saved | Exception] = {}
        for key in sorted(set(ids)):
            try:
                self._found[key] = read(folder / key, trust)
            except (FileNotFoundError, ImportError) as error:
                self._found[key] = error

    def __getitem__(self, key: str) -> Saved:
        found = self._found[key]
        if isinstance(found, Exception):
            raise found
        return found

    def __iter__(self) -> Iterator[str]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)


def read_checkpoint(folder: Path, trust: bool) -> Mapping[str, Saved]:
    """Return the policies in the folder of an Algorithm, a Policy or a (Multi)RLModule, by ID."""
    folder = whole(folder)
    if not folder.exists():
        raise FileNotFoundError(f"There is no checkpoint at {folder}: that path does not exist.")
    if is_preview_folder(folder):
        raise preview_refusal(folder)
    if any(folder.glob("policy_state.*")):
        return {_policy_id(folder): _read_policy(folder, trust)}
    if policies := [child.name for child in _subfolders(folder / "policies")]:
        return _Policies(
            folder / "policies", policies + _listed_policies(folder), _read_policy, trust
        )
    if any(folder.glob("module_state.*")):
        return _read_modules(folder, trust)
    if (folder / _MODULES).is_dir():
        return _read_modules(folder / _MODULES, trust)
    if whole(folder / "checkpoint").is_dir():  # What `zoo train` leaves.
        return read_checkpoint(folder / "checkpoint", trust)
    if _is_from_rllib(folder):
        raise FileNotFoundError(f"The checkpoint is incomplete: {folder} has no weights in it.")
    if (folder / _CONSTRUCTOR).exists() and "model_config" in _constructor(folder, trust)[1][1]:
        return _read_modules(folder, trust)
    raise ValueError(f"{folder} is not an RLlib checkpoint with weights. {_advice(folder)}")


def read_config(folder: Path, trust: bool) -> dict[str, Any]:
    """Return the config of an Algorithm's checkpoint, or {} for the folder of a model alone."""
    if (folder / _MODULES).is_dir():
        _, ([config], _) = _constructor(folder, trust)
    elif (folder / "algorithm_state.pkl").exists():
        config = unpickle(folder / "algorithm_state.pkl", "config", trust=trust)["config"]
    else:
        return {}
    return config if isinstance(config, dict) else vars(config)


def _is_from_rllib(folder: Path) -> bool:
    """Return whether an Algorithm or a Policy was saved here, even if some of it is gone."""
    return (folder / _INDEX).exists() or any(folder.glob("algorithm_state.*"))


def _listed_policies(folder: Path) -> list[str]:
    try:
        return list(json.loads((folder / _INDEX).read_bytes()).get("policy_ids", []))
    except FileNotFoundError:
        return []
    except ValueError:
        logger.warning("%s is damaged, so a missing policy would go unnoticed.", folder / _INDEX)
        return []


def _read_policy(folder: Path, trust: bool) -> Saved:
    from .old_stack.reading import read_policy_folder

    return read_policy_folder(folder, trust)


def _read_modules(folder: Path, trust: bool) -> Mapping[str, Saved]:
    modules = [child.name for child in _subfolders(folder) if _holds_a_module(child)]
    if modules := modules + _listed_modules(folder, trust):
        return _Policies(folder, modules, _read_module, trust)
    is_named = _holds_a_module(folder.parent)
    return {folder.name if is_named else DEFAULT_MODULE_ID: _read_module(folder, trust)}


def _holds_a_module(folder: Path) -> bool:
    return (folder / _CONSTRUCTOR).exists() or any(folder.glob("module_state.*"))


def _listed_modules(folder: Path, trust: bool) -> list[str]:
    """Return the IDs of the modules that a MultiRLModule had when it was saved."""
    try:
        _, (_, arguments) = _constructor(folder, trust)
    except FileNotFoundError:
        return []
    except ValueError:
        if not _subfolders(folder):  # It is a module's own, which cannot do without it.
            raise
        logger.warning("%s is damaged, so a missing module would go unnoticed.", folder)
        return []
    return list(arguments.get("rl_module_specs") or [])


def _read_module(folder: Path, trust: bool) -> Saved:
    module_class, (positional, arguments) = _constructor(folder, trust)
    if is_preview_module(positional):
        raise preview_refusal(folder)
    if "rl_module_specs" in arguments:
        raise FileNotFoundError(f"The checkpoint is incomplete: {folder} has no module in it.")
    is_unknown = is_stand_in(module_class)
    is_torch = issubclass(module_class, RLModule) and issubclass(module_class, torch.nn.Module)
    weights = unpickle(weights_file(folder), trust=trust) if is_torch or is_unknown else {}
    if is_torch or weights:
        drop_lost_initializers(as_dict(arguments["model_config"]))
        require_trusted([arguments, weights, module_class])
        saved = saved_module(module_class, with_fitting_catalog(arguments, weights), weights)
    else:  # It acts by rules of its own, as a random one does.
        spaces = arguments["observation_space"], arguments["action_space"]
        saved = without_network(module_class, *spaces)
    # Even if only the module's folder was named, its algorithm knows how it was run.
    root = folder.parents[len(_MODULES.parts)] if folder.parent.match(str(_MODULES)) else None
    if root is None or not (_is_from_rllib(root) or (root / _CONSTRUCTOR).exists()):
        return saved
    try:
        _, ([config], _) = _constructor(root, trust)
        pipeline = _read_pipeline(root, config, trust)
    except FileNotFoundError as error:
        raise FileNotFoundError(
            f"{error} That says how the policy was run, as with an observation filter. To take "
            f"the bare weights all the same, copy {folder} elsewhere, and give the copy."
        ) from None
    preprocessing = module_preprocessing(folder.name, saved.observation_space, config, *pipeline)
    trained, mapping = is_trained(folder.name, config), config.get("policy_mapping_fn")
    return replace(saved, preprocessing=preprocessing, is_trained=trained, mapping=mapping)


def _read_pipeline(
    root: Path, config: Mapping[str, Any], trust: bool
) -> tuple[Any, dict[Any, Any]]:
    """Return the env-to-module pipeline's arguments, and its filter's state.

    Offline runs have none.
    """
    places = [root / "env_runner" / _PIPELINE, root / _PIPELINE]
    for folder in places:
        if folder.is_dir():
            _, arguments = _constructor(folder, trust)
            if "connectors" not in arguments[1]:
                raise preview_refusal(root)
            require_trusted(arguments[0], "The checkpoint's observation space")
            has_filter = any(cls.__name__ == FILTER for cls, *_ in arguments[1]["connectors"])
            state = unpickle(folder / FILTER / "state.pkl", trust=trust) if has_filter else {}
            return arguments, state
    if config.get("_is_online", config.get("input_") == "sampler"):
        raise incomplete(places[0] if config.get("create_local_env_runner", True) else places[1])
    return None, {}


def _constructor(folder: Path, trust: bool) -> tuple[Any, Any]:
    stored = unpickle(folder / _CONSTRUCTOR, "class", "ctor_args_and_kwargs", trust=trust)
    return stored["class"], stored["ctor_args_and_kwargs"]


def _policy_id(folder: Path) -> str:
    return folder.name if folder.parent.name == "policies" else DEFAULT_MODULE_ID


def _subfolders(folder: Path) -> list[Path]:
    return sorted(child for child in folder.glob("[!.]*") if child.is_dir())


def _advice(path: Path) -> str:
    if path.is_file():
        return "Give a .safetensors policy file, or a folder from Algorithm.save, Tune or a run."
    below = sorted(
        {file.parent for depth in ("*", "*/*") for file in path.glob(f"{depth}/algorithm_state.*")}
    )
    if below:
        return f"Give one of the checkpoints inside it, such as {below[-1]}."
    return "Give a folder written by Algorithm.save, Tune, or a Policy or an RLModule."
