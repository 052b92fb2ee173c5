"""Makes the environment that `--env` and `--env-config` name, and refuses an ambiguous word."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from ..spaces.parts import Space
from ..training.environments import make_with_maker
from ..wrappers.games import kind_of
from ..wrappers.needed import wrapped, wrappers_needed
from .arguments import Word, plain, require_unambiguous
from .errors import UsageError
from .models import network_of


def make(name: str, settings: Mapping[str, Any]) -> Any:
    """Make the environment that `name` gives as ID, MODULE:ID, MODULE:CLASS or FILE.py:CLASS."""
    env, maker = make_with_maker(name, as_plain(settings))
    for key, value in settings.items():
        if isinstance(value, Word):
            require_unambiguous(key, value, next(_kinds_of(key, env, maker), None))
    return env


def as_plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings as a run stores them."""
    return {key: plain(value) for key, value in settings.items()}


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


def require_one_agent(env: Any, name: str) -> None:
    if kind_of(env) or not isinstance(env, gymnasium.Env):
        raise UsageError(
            f"This command takes a gymnasium environment of one agent, and {name} is not one. "
            "For a game, use zoo.configure in Python."
        )


def spaces_for(
    model: Any, options: Mapping[str, Any], name: str, settings: Mapping[str, Any]
) -> tuple[Space, Space]:
    """Return an environment's two spaces. A zoo model gets them as `zoo train` would wrap them."""
    with closing(make(name, settings)) as env:
        require_one_agent(env, name)
        needed = wrappers_needed(env, options.get("action_per")) if network_of(model) else {}
        ready = wrapped(env, needed)
        return ready.observation_space, ready.action_space
