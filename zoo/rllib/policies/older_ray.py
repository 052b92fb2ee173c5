"""How the checkpoints of Ray 2.9 and later differ from today's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

_ALGORITHMS = "ray.rllib.algorithms"
# Ray 2.40's names, for which today's Ray keeps no alias.
_RENAMED = {
    "dqn.dqn_rainbow_catalog.DQNRainbowCatalog": "dqn.dqn_catalog.DQNCatalog",
    "dqn.torch.dqn_rainbow_torch_rl_module.DQNRainbowTorchRLModule": (
        "dqn.torch.default_dqn_torch_rl_module.DefaultDQNTorchRLModule"
    ),
    "sac.torch.sac_torch_rl_module.SACTorchRLModule": (
        "sac.torch.default_sac_torch_rl_module.DefaultSACTorchRLModule"
    ),
}


def current_name(module: str, name: str) -> tuple[str, str]:
    renamed = _RENAMED.get(f"{module}.{name}".removeprefix(f"{_ALGORITHMS}."))
    if renamed is None:
        return module, name
    module, _, name = renamed.rpartition(".")
    return f"{_ALGORITHMS}.{module}", name


def weights_file(module_folder: Path) -> Path:
    """Return the file of an RLModule's weights. Ray 2.40's .pt is a plain pickle too."""
    older = module_folder / "module_state.pt"
    return older if older.exists() else module_folder / "module_state.pkl"


def filter_deviation(count: int, mean: Any, squares: Any) -> Any:
    """Return a filter's standard deviation from the sum of squares that Ray 2.47 calls std."""
    return np.sqrt(squares / (count - 1)) if count > 1 else np.abs(mean)


def keeps_filter_on_worker(config: Mapping[str, Any]) -> bool:
    """Return whether the observation filter is in the algorithm's state, not the policy's."""
    return config.get("enable_connectors") is False and config["observation_filter"] != "NoFilter"


def is_preview_folder(folder: Path) -> bool:
    """Return whether Ray 2.31 or older saved an Algorithm or an RLModule here."""
    return any(
        (folder / name).exists()
        for name in ("learner/learner_state.json", "rl_module_metadata.json")
    )


def is_preview_module(arguments: tuple[Any, ...]) -> bool:
    """Return whether an RLModule's arguments are one object, as before Ray 2.40."""
    return any(type(argument).__name__.endswith("RLModuleConfig") for argument in arguments)


def is_preview_policy(state: Mapping[str, Any]) -> bool:
    """Return whether a Policy holds an RLModule, as in the preview of the new API stack."""
    config = state["policy_spec"]["config"]
    switches = "_enable_new_api_stack", "enable_rl_module_and_learner"
    is_on = any(config.get(switch) is True for switch in switches)
    return is_on and "_optimizer_variables" in state and "_exploration_state" not in state


def preview_refusal(folder: Path) -> ValueError:
    return ValueError(
        f"The checkpoint at {folder} is from the preview of RLlib's new API stack, before Ray "
        "2.40. Its models and settings differ from today's, so only the Ray that wrote it can run "
        "it. From Ray 2.9 to 2.39, only the old stack's checkpoints open here."
    )
