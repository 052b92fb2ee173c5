"""Applies model requests to a copy of a config."""

from collections.abc import Iterable, Mapping
from functools import partial
from types import ModuleType

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from ...registry import require_tensorflow, require_torch
from ...suggestions import suggest
from ..common import private
from ..common.algorithms import algorithm_of, require_supported, stack_of
from ..common.model_config import refuse_memory_wrappers
from ..common.tf_runtime import require_extra
from ..default_stack.own_modules import is_own_module_class
from ..policies.live import read_live
from ..policies.opening import pair_snapshots
from ..policies.updating import zoo_parameters
from . import default_stack, given, unread
from .given import Target
from .inheriting import action_scaling, install_filter
from .models import ResolvedModel, implied_options, resolve
from .own_modules import record_frozen, resolve_own_module
from .request import Model, ModelRequest, find_model
from .searches import without_searches
from .start_weights import PENDING, Pending

_OLD_STACK_LINE = (
    "config.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)"
)


def shallow_copy(config: AlgorithmConfig, cls: type[AlgorithmConfig]) -> AlgorithmConfig:
    """Return a copy whose attributes may be replaced, though not changed in place."""
    copied = object.__new__(cls)
    vars(copied).update(vars(config))
    vars(copied)[private.per_module_configs.name] = {}  # RLlib fills this in place.
    return copied


def apply_requests(original: AlgorithmConfig, requests: Iterable[ModelRequest]) -> AlgorithmConfig:
    """Return a copy of a plain config, with each requested model and all that it needs."""
    config = shallow_copy(original, type(original))
    private.is_frozen.set(config, False)
    targets = _targets(config, requests)
    if targets:
        _require_framework(config, targets)
    if not config.enable_rl_module_and_learner and any(x.model.is_modelv2 for x in targets):
        from .modelv2 import install_on_old_stack

        install_on_old_stack(config, [target for target in targets if target.model.is_modelv2])
        targets = [target for target in targets if not target.model.is_modelv2]
    if targets:
        _install(config, targets)
    private.is_frozen.set(config, private.is_frozen.of(original))
    return config


def ask_about_options(config: AlgorithmConfig, request: ModelRequest) -> None:
    """Raise now if the source of weights or the environment leaves an option to the user."""
    try:
        targets = _targets(config, [request])
    except ValueError:  # A later call may still add the policy, or name its model.
        return
    for target in targets:
        if target.model.is_network:
            implied_options(config, target, given.options_of(config, target))


def record_freeze(algorithm: Algorithm, policy_id: str) -> None:
    """Write a model's present options into its algorithm's config, for the next checkpoint."""
    config, saved = algorithm.config, read_live(algorithm)[policy_id]
    if is_own_module_class(saved.model_class):
        record_frozen(config, policy_id, zoo_parameters(algorithm, policy_id)[policy_id][1])
    else:
        _stack(config).record_options(config, policy_id, saved)


def _targets(config: AlgorithmConfig, requests: Iterable[ModelRequest]) -> list[Target]:
    """Pair each policy with its model and weights. A request for one policy wins over all's."""
    by_id = {request.module_id: request for request in requests}
    targets = []
    for module_id, request in by_id.items():
        if module_id is None:
            policy_ids = sorted(set(config.policies) - by_id.keys())
        elif module_id in config.policies:
            policy_ids = [module_id]
        else:
            raise ValueError(
                f"module_id={module_id!r} is not among config.multi_agent(policies=...). "
                f"{suggest(module_id, config.policies)}"
            )
        if not policy_ids:
            continue
        models = dict.fromkeys(policy_ids, request.model) if request.model else {}
        models = models or _named_models(config, request, policy_ids)
        sources = {}
        if request.weights:
            pair = partial(pair_snapshots, policy_ids, request.weights)
            sources = request.cache.get(("sources", policy_ids), pair)
        targets += [Target(key, model, request, sources.get(key)) for key, model in models.items()]
    return targets


def _named_models(
    config: AlgorithmConfig, request: ModelRequest, policy_ids: list[str]
) -> dict[str, Model]:
    """Return the `custom_model` of each policy that has one."""
    names = {key: given.model_settings(config, key)["custom_model"] for key in policy_ids}
    if not any(names.values()):
        raise ValueError(
            "The config has no custom_model. Name a model, as in zoo.configure(config, 'zoo_fc'), "
            "or call config.training(model={'custom_model': ...})."
        )
    if others := ", ".join(key for key, name in names.items() if not name):
        lack = f"These policies have no custom_model, and so are left to RLlib: {others}."
        if request.weights:
            raise ValueError(
                f"{lack} They would get none of the weights. Give each a custom_model, such as "
                "'zoo_fc' for RLlib's own, or configure one policy at a time, with module_id."
            )
        if config.enable_rl_module_and_learner:
            request.cache.warn(f"{lack} Its default stack ignores their `model` settings.")
    return {key: find_model(name) for key, name in names.items() if name}


def _require_framework(config: AlgorithmConfig, targets: list[Target]) -> None:
    names = [target.model.name for target in targets if target.model.is_network]
    is_torch = config.framework_str == "torch"
    for name in names:  # First, since no other change to the config would help.
        if is_torch:
            require_torch(name, "config.api_stack(False, False).framework('tf2')")
        else:
            require_tensorflow(name)
    require_supported(algorithm_of(config), stack_of(config))
    if not is_torch and config.enable_rl_module_and_learner:
        raise ValueError(
            f"RLlib runs the framework {config.framework_str!r} only on its old stack. Call "
            f"{_OLD_STACK_LINE}, or config.framework('torch')."
        )
    if names and not is_torch:
        require_extra()


def _install(config: AlgorithmConfig, targets: list[Target]) -> None:
    if any(target.model.is_network for target in targets):  # A user's model may read these.
        for settings in (config.model, config.model_config):
            refuse_memory_wrappers(settings)
    sources = {x.policy_id: x.source for x in targets if x.source is not None}
    if not any(target.request.options.get("normalize_actions") for target in targets):
        vars(config).update(action_scaling(config, sources))
    models = {target.policy_id: _resolve(config, target) for target in targets}
    unread.refuse_settings(config, models)

    _remove_earlier(config, models)
    fetching = [key for key, model in models.items() if model.fetches]
    if sources or fetching:
        earlier = vars(config).get(PENDING) or Pending({})
        vars(config)[PENDING] = Pending(earlier.sources | sources, [*earlier.fetching, *fetching])
    install_filter(config, [model.target.source for model in models.values() if model.takes_filter])
    _stack(config).install(config, models)


def _resolve(config: AlgorithmConfig, target: Target) -> ResolvedModel:
    if target.model.is_network:
        return resolve(config, target)
    if target.model.is_own_module:
        return resolve_own_module(config, target)
    from .modelv2 import resolve_modelv2

    return resolve_modelv2(config, target)


def _remove_earlier(config: AlgorithmConfig, models: Mapping[str, ResolvedModel]) -> None:
    """Take the zoo's additions out of a config that comes from a built algorithm or a dict."""
    settings = without_searches(vars(config))
    names = ["env_runner_cls", *(name for name in settings if name.startswith("callbacks_"))]
    if len(models) == len(config.policies):  # Else another policy's model still needs these.
        names += [private.env_to_module_connector.name, private.learner_connector.name]
    settings |= {name: given.users_own(settings[name]) for name in names}
    if pending := settings.pop(PENDING, None):
        sources = {key: x for key, x in pending.sources.items() if key not in models}
        fetching = [key for key in pending.fetching if key not in models]
        if sources or fetching:
            settings[PENDING] = Pending(sources, fetching)
    config.__dict__ = settings


def _stack(config: AlgorithmConfig) -> ModuleType:
    if config.enable_rl_module_and_learner:
        return default_stack
    from . import old_stack

    return old_stack
