"""Makes the environment that `--env` and `--env-config` name."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any

import gymnasium

from ..suggestions import suggest
from ..wrappers.games import kind_of
from .errors import UsageError
from .importing import import_location

# Checkpoints store these keys of `env_config`.
_ID, _NAME = "id", "zoo_env"


def make(name: str, settings: Mapping[str, Any]) -> Any:
    """`name` is ID, MODULE:ID, or either MODULE:CLASS or FILE.py:CLASS."""
    location, _, member = name.rpartition(":")
    if name.endswith(".py"):
        raise UsageError(f"Name the environment in that file too, as {name}:CLASS.")
    module = import_location(location) if location else None
    if callable(maker := getattr(module, member, None)):
        return _call(maker, settings)
    if location.endswith(".py") and not any(key.startswith(member) for key in gymnasium.registry):
        own = [key for key, x in vars(module).items() if isinstance(x, type) and hasattr(x, "step")]
        hint = suggest(member, own) if own else "It defines no environment."
        raise UsageError(f"{location} has no {member!r}. {hint}")
    try:
        return gymnasium.make(member, **settings)
    except gymnasium.error.NameNotFound as error:
        raise gymnasium.error.NameNotFound(
            f"{error} For one of your own, or a name from tune.register_env, give its class or its "
            "function as --env FILE.py:NAME."
        ) from None


class NamedEnv(gymnasium.Wrapper[Any, Any, Any, Any]):
    """For RLlib, which would take a name with a dot for the path of a class."""

    def __init__(self, env_config: dict[str, Any]) -> None:
        settings = copy.copy(env_config)  # It keeps RLlib's worker_index.
        super().__init__(make(settings.pop(_NAME), settings))


def for_rllib(name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of `config.environment`."""
    if ":" in name or "." in name:
        return {"env": NamedEnv, "env_config": {_NAME: name, **settings}}
    return {"env": name, "env_config": dict(settings)}


def of_config(config: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The name of a config's environment, or None if it has none, and its settings."""
    env, settings = config.get("env"), dict(config.get("env_config") or {})
    if isinstance(env, str):
        return env, settings
    if key := {"NamedEnv": _NAME, "ImportedEnv": _ID}.get(getattr(env, "__name__", "")):
        return settings.pop(key), settings
    return None, {}


def require_one_agent(env: Any, name: str) -> None:
    if kind_of(env) or not isinstance(env, gymnasium.Env):
        raise UsageError(
            f"This command takes a gymnasium environment of one agent, and {name} is not one. "
            "For a game, use zoo.configure in Python."
        )


def _call(maker: Any, settings: Mapping[str, Any]) -> Any:
    """It takes the settings as keywords, or as RLlib's one `config`."""
    parameters = inspect.signature(maker).parameters.values()
    first = next((x for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD), None)
    is_config = first is not None and first.name not in settings and _is_config(first, parameters)
    if not is_config:
        return maker(**settings)
    from ray.rllib.env.env_context import EnvContext

    return maker(settings if isinstance(settings, EnvContext) else EnvContext(dict(settings), 0))


def _is_config(first: inspect.Parameter, parameters: Any) -> bool:
    is_alone = len(parameters) == 1 and first.default is first.empty
    return is_alone or first.name.lower().endswith(("config", "cfg", "context"))


class ImportedEnv(NamedEnv):
    """What the runs of release 0.1.0 have in NamedEnv's place."""

    def __init__(self, env_config: dict[str, Any]) -> None:
        settings = dict(env_config)
        super().__init__({_NAME: settings.pop(_ID), **settings})
