"""`zoo.configure`."""

from typing import Any, TypeVar

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from ..registry import lookup, require_tensorflow, require_torch
from ..rllib.classes import module_class_for
from ..rllib.common.tf_runtime import require_extra
from ..rllib.config.choice import Choice
from ..rllib.config.install import install
from ..rllib.config.naming import named_in, options_for, resolve
from ..rllib.config.record import undone_on_error
from ..rllib.config.supported import require_supported
from ..rllib.policies.opening import open_snapshots
from ..weights.snapshot import Found

Config = TypeVar("Config", bound=AlgorithmConfig)


def configure(
    config: Config,
    name: str | type | None = None,
    *,
    module_id: str | None = None,
    weights: Any = None,
    source_id: str | None = None,
    trust: bool = False,
    **options: Any,
) -> Config:
    """Make the config use the model `name`, on its stack and framework. Call this last.

    `name` is a zoo model's, or a ModelV2 of your own, as a class or a registered string. Without
    it, the model is the config's `custom_model`.

    The config changes in place, and is returned. It keeps its callbacks and connectors. In a
    multi-agent config the model serves every policy, or only `module_id`. A second call for
    the same policies replaces the first. An error leaves the config as it was.

    `weights` is a checkpoint or a live object to start from, as for `zoo.transfer`. It is read
    now, and loaded at build. `source_id` picks one of its policies, and `trust` lets a checkpoint
    run the code that came with it.
    """
    model = None if name is None else resolve(name)
    if isinstance(model, str) and getattr(config, "framework_str", "torch") != "torch":
        require_tensorflow(model)  # First, since no other change to the config would help.
    require_supported(config, module_id)
    has_weights = weights is not None
    models = {module_id: model} if model else named_in(config, module_id, has_weights)
    if source_id is not None and not has_weights:
        raise ValueError("source_id picks a policy out of `weights`: give that too.")
    policy_ids = list(config.policies) if module_id is None else [module_id]
    sources = open_snapshots(policy_ids, weights, source_id, trust) if has_weights else {}
    with undone_on_error(config):
        for key, own in models.items():
            _install(config, own, key, dict(options), sources)
    return config


def _install(
    config: AlgorithmConfig,
    model: str | type,
    module_id: str | None,
    options: dict[str, Any],
    sources: dict[str, Found],
) -> None:
    if isinstance(model, type):
        from ..rllib.config.own_model import install_modelv2

        install_modelv2(config, model, options, sources, module_id)
        return
    if config.framework_str == "torch":
        require_torch(model, "config.api_stack(False, False).framework('tf2')")
    else:
        require_tensorflow(model)
        require_extra()
    if config.enable_rl_module_and_learner:  # The old stack reads these where they are.
        options = options_for(model, config, module_id) | options
    install(config, Choice(module_class_for(lookup(model)), options, sources), module_id)
