"""`zoo.configure`."""

from typing import Any, TypeVar

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from ..registry import lookup, require_tensorflow, require_torch
from ..rllib.classes import module_class_for
from ..rllib.common.tf_runtime import require_extra
from ..rllib.config.choice import Choice
from ..rllib.config.install import install
from ..rllib.config.supported import require_supported
from ..rllib.policies.opening import open_snapshots

Config = TypeVar("Config", bound=AlgorithmConfig)


def configure(
    config: Config,
    name: str,
    *,
    module_id: str | None = None,
    weights: Any = None,
    source_id: str | None = None,
    **options: Any,
) -> Config:
    """Make the config use the model `name`, on its stack and framework. Call this last.

    The config changes in place, and is returned. It keeps its callbacks and connectors. In a
    multi-agent config the model serves every policy, or only `module_id`. A second call for
    the same policies replaces the first.

    `weights` is a checkpoint or a live object to start from, as for `zoo.transfer`. It is read
    now, and loaded at build. `source_id` picks one of its policies.
    """
    network_class = lookup(name)
    if getattr(config, "framework_str", "torch") != "torch":
        require_tensorflow(name)  # First, since no other change to the config would help.
    require_supported(config, module_id)
    policy_ids = list(config.policies) if module_id is None else [module_id]
    if weights is None and source_id is not None:
        raise ValueError("source_id picks a policy out of `weights`: give that too.")
    sources = {} if weights is None else open_snapshots(policy_ids, weights, source_id)
    if config.framework_str == "torch":
        require_torch(name, "config.api_stack(False, False).framework('tf2')")
    else:
        require_extra()
    install(config, Choice(module_class_for(network_class), options, sources), module_id)
    return config
