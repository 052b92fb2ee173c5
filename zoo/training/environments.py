"""Makes the environment that `zoo.make_config` or `--env` names, here and in RLlib's runners."""

import copy
import inspect
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any, ClassVar, NamedTuple

import gymnasium

from ..core.side_effects import random_state_kept
from ..spaces.parts import Space
from ..suggestions import suggest
from ..wrappers.games import IN_TURNS, PARALLEL, action_space_of, kind_of, spaces_by_agent
from ..wrappers.needed import Wrappers, wrapped, wrappers_needed
from .errors import UsageError
from .importing import import_location, names_code

# Checkpoints store these keys. The first is an attribute of the config.
_NAME = "_zoo_env"
_IN_EARLIER_RELEASES = {"NamedEnv": "zoo_env", "ImportedEnv": "id"}
"""The classes of 0.2.0 and 0.1.0, with the key in `env_config` that has the name."""


class Task(NamedTuple):
    """What a model has to know of an environment, once that has the wrappers that it needs."""

    observation_space: Space
    action_space: Space
    is_game: bool
    env: Any
    """As the user gave it."""
    settings: dict[str, Any]
    wrappers: Wrappers

    def put_into(self, config: Any) -> None:
        """Make it a config's environment. All of `env_config` stays the user's."""
        env = self.env
        if not isinstance(env, str) or {*":."} & {*env} or self.wrappers or self.is_game:
            members = {"__module__": __name__, "recipe": (env, self.wrappers)}
            env = type(PreparedEnv.__name__, (PreparedEnv,), members)
            # Also as data, since a checkpoint that is not trusted gives no class.
            vars(config)[_NAME] = self.env
        config.environment(env, env_config=self.settings)


@random_state_kept()
def task_of(env: Any, settings: Mapping[str, Any], action_per: Any = None) -> Task:
    """Make the environment once, to read its spaces and to see which wrappers it needs."""
    if not (isinstance(env, str) or callable(env)):
        raise TypeError(
            "Give the environment as its ID, its class or a function that makes it, since RLlib "
            f"makes several. This one is {env!r:.80}."
        )
    with closing(make(env, settings)) as made:
        is_game = bool(kind_of(made))
        if not (is_game or isinstance(made, gymnasium.Env)):
            raise UsageError(
                f"{env} is no gymnasium environment, and no game of PettingZoo's or RLlib's."
            )
        wrappers = wrappers_needed(made, action_per)
        observations, actions = spaces_of(wrapped(made, wrappers))
    return Task(observations, actions, is_game, env, dict(settings), wrappers)


def spaces_of(env: Any) -> tuple[Space, Space]:
    """Return an environment's two spaces, or those that all the agents of a game share."""
    if not kind_of(env):
        return env.observation_space, env.action_space
    spaces = {key: (x, action_space_of(env, key)) for key, x in spaces_by_agent(env).items()}
    first, *others = spaces
    if unlike := [agent for agent in others if spaces[agent] != spaces[first]]:
        raise UsageError(
            f"The agents {first!r} and {unlike[0]!r} have different spaces, and so cannot share a "
            "policy. Give each kind its own with config.multi_agent(...) and zoo.configure."
        )
    return spaces[first]


def make(env: Any, settings: Mapping[str, Any]) -> Any:
    """Make an environment from its class, a function, or a name as `--env` takes it."""
    return make_with_maker(env, settings)[0]


def opened(env: Any) -> AbstractContextManager[Any]:
    """Give an environment that is built already, or make one and close it afterwards."""
    is_built = hasattr(env, "step") and not isinstance(env, type)
    if not (is_built or isinstance(env, str) or callable(env)):
        raise TypeError(f"Give an environment, its ID, or its class or function, not {env!r}.")
    if isinstance(env, gymnasium.vector.VectorEnv):
        raise TypeError("Give a single environment, not a vector of them.")
    return nullcontext(env) if is_built else closing(make(env, {}))


def make_with_maker(name: Any, settings: Mapping[str, Any]) -> tuple[Any, Any]:
    """Return the environment, and the class or the function that was called for it."""
    if not isinstance(name, str):
        return _call(name, settings), name
    if creator := _registered_with_tune(name):
        return creator(_as_context(settings)), creator
    if name.endswith(".py"):
        raise UsageError(f"Name the environment in that file too, as {name}:CLASS.")
    location, _, member = name.rpartition("." if names_code(name) and ":" not in name else ":")
    module = import_location(location) if location else None
    if callable(maker := getattr(module, member, None)):
        return _call(maker, settings), maker
    if location.endswith(".py") and not any(key.startswith(member) for key in gymnasium.registry):
        classes = [key for key, x in vars(module).items() if isinstance(x, type)]
        candidates = [key for key in classes if hasattr(vars(module)[key], "step")]
        hint = suggest(member, candidates) if candidates else "It defines no environment."
        raise UsageError(f"{location} has no {member!r}. {hint}")
    try:
        return gymnasium.make(member, **settings), gymnasium.make
    except gymnasium.error.NameNotFound as error:
        raise gymnasium.error.NameNotFound(
            f"{error} If a package registers it, put that first, as in highway_env:parking-v0. For "
            "one of your own, or a name from tune.register_env in another process, give its class "
            "or its function, on the command line as --env FILE.py:NAME."
        ) from None


def _registered_with_tune(name: str) -> Any:
    if "ray" not in sys.modules:  # Then nothing has been registered, and to import it is slow.
        return None
    from ray.tune.registry import ENV_CREATOR, _global_registry

    is_known = _global_registry.contains(ENV_CREATOR, name)
    return _global_registry.get(ENV_CREATOR, name) if is_known else None


def _call(maker: Any, settings: Mapping[str, Any]) -> Any:
    """Call an environment's class or function with the settings, as keywords or as one config."""
    parameters = inspect.signature(maker).parameters.values()
    first = next((x for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD), None)
    is_config = first is not None and first.name not in settings and _is_config(first, parameters)
    return maker(_as_context(settings)) if is_config else maker(**settings)


def _is_config(first: inspect.Parameter, parameters: Any) -> bool:
    is_alone = len(parameters) == 1 and first.default is first.empty
    return is_alone or first.name.lower().endswith(("config", "cfg", "context"))


def _as_context(settings: Mapping[str, Any]) -> Any:
    from ray.rllib.env.env_context import EnvContext

    return settings if isinstance(settings, EnvContext) else EnvContext(dict(settings), 0)


class PreparedEnv:
    """Makes an environment with its wrappers, for RLlib, which takes only a class or an ID."""

    recipe: ClassVar[tuple[Any, Wrappers]]
    """A subclass's environment, and its wrappers."""

    def __new__(cls, env_config: dict[str, Any]) -> Any:
        from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv

        given, wrappers = cls.recipe
        env = wrapped(make(given, env_config), wrappers)
        adapter = {PARALLEL: ParallelPettingZooEnv, IN_TURNS: PettingZooEnv}.get(kind_of(env) or "")
        return adapter(env) if adapter else env


class NamedEnv:
    """Makes the environment of a run of 0.2.0, which has the name among its settings."""

    def __new__(cls, env_config: dict[str, Any]) -> Any:
        settings = copy.copy(env_config)  # It keeps RLlib's worker_index.
        return make(settings.pop(_IN_EARLIER_RELEASES[cls.__name__]), settings)


class ImportedEnv(NamedEnv):
    """Stands in NamedEnv's place in the runs of 0.1.0."""


def given_to(config: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return a config's environment as the user gave it, and its settings."""
    env, settings = config.get("env"), dict(config.get("env_config") or {})
    name = getattr(env, "__name__", "")  # A checkpoint that is read as data has only the name.
    if name in _IN_EARLIER_RELEASES:
        return str(settings.pop(_IN_EARLIER_RELEASES[name])), settings
    return config.get(_NAME) if name == PreparedEnv.__name__ else env, settings


def of_config(config: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the name of a config's environment and its settings, or None if it has no name."""
    env, settings = given_to(config)
    return (env, settings) if isinstance(env, str) else (None, {})
