"""Makes the environment that `--env` and `--env-config` name."""

import copy
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from ..suggestions import suggest
from ..wrappers.games import kind_of
from .arguments import Word, plain, require_unambiguous
from .errors import UsageError
from .importing import import_location

# Checkpoints store these keys of `env_config`.
_ID, _NAME = "id", "zoo_env"


def make(name: str, settings: Mapping[str, Any]) -> Any:
    """Make the environment that `name` gives as ID, MODULE:ID, MODULE:CLASS or FILE.py:CLASS."""
    words = {key: value for key, value in settings.items() if isinstance(value, Word)}
    env, maker = _make(name, _as_plain(settings) if words else settings)
    for key, word in words.items():
        require_unambiguous(key, word, next(_kinds_of(key, env, maker), None))
    return env


def _make(name: str, settings: Mapping[str, Any]) -> tuple[Any, Any]:
    """Return the environment, and the class or the function that was called for it."""
    location, _, member = name.rpartition(":")
    if name.endswith(".py"):
        raise UsageError(f"Name the environment in that file too, as {name}:CLASS.")
    module = import_location(location) if location else None
    if callable(maker := getattr(module, member, None)):
        return _call(maker, settings), maker
    if location.endswith(".py") and not any(key.startswith(member) for key in gymnasium.registry):
        candidates = [
            key for key, x in vars(module).items() if isinstance(x, type) and hasattr(x, "step")
        ]
        hint = suggest(member, candidates) if candidates else "It defines no environment."
        raise UsageError(f"{location} has no {member!r}. {hint}")
    try:
        return gymnasium.make(member, **settings), gymnasium.make
    except gymnasium.error.NameNotFound as error:
        raise gymnasium.error.NameNotFound(
            f"{error} For one of your own, or a name from tune.register_env, give its class or its "
            "function as --env FILE.py:NAME."
        ) from None


def _kinds_of(key: str, env: Any, maker: Any) -> Iterator[type]:
    """Yield a setting's type, by each default or annotation that it has, from the outside in."""
    inner, makers = getattr(env, "unwrapped", env), [maker]
    if spec := gymnasium.registry.get(getattr(getattr(inner, "spec", None), "id", "")):
        if spec.kwargs.get(key) is not None:
            yield type(spec.kwargs[key])
        entry = spec.entry_point
        makers.append(load_env_creator(entry) if isinstance(entry, str) else entry)
    makers += [vars(base)["__init__"] for base in type(inner).__mro__ if "__init__" in vars(base)]
    for function in makers:
        if parameter := inspect.signature(function).parameters.get(key):
            if parameter.default is not None and parameter.default is not parameter.empty:
                yield type(parameter.default)
            else:
                annotation = inspect.formatannotation(parameter.annotation)
                yield from (kind for kind in (str, bool) if kind.__name__ in annotation)


def _as_plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: plain(value) for key, value in settings.items()}


class NamedEnv(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Makes the environment named in its config, as RLlib takes a dotted name for a class."""

    def __init__(self, env_config: dict[str, Any]) -> None:
        settings = copy.copy(env_config)  # It keeps RLlib's worker_index.
        super().__init__(make(settings.pop(_NAME), settings))


def for_rllib(name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords of `config.environment` for this environment."""
    if ":" in name or "." in name:
        return {"env": NamedEnv, "env_config": {_NAME: name, **_as_plain(settings)}}
    return {"env": name, "env_config": _as_plain(settings)}


def of_config(config: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the name of a config's environment, or None if it has none, and its settings."""
    env, settings = config.get("env"), dict(config.get("env_config") or {})
    if isinstance(env, str):
        return env, settings
    if key := {"NamedEnv": _NAME, "ImportedEnv": _ID}.get(getattr(env, "__name__", "")):
        return str(settings.pop(key)), settings
    return None, {}


def require_one_agent(env: Any, name: str) -> None:
    if kind_of(env) or not isinstance(env, gymnasium.Env):
        raise UsageError(
            f"This command takes a gymnasium environment of one agent, and {name} is not one. "
            "For a game, use zoo.configure in Python."
        )


def _call(maker: Any, settings: Mapping[str, Any]) -> Any:
    """Call an environment's class or function with the settings, as keywords or as one config."""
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
    """Stands in NamedEnv's place in the runs of release 0.1.0."""

    def __init__(self, env_config: dict[str, Any]) -> None:
        settings = dict(env_config)
        super().__init__({_NAME: settings.pop(_ID), **settings})
