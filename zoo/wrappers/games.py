"""Changes what the agents of a game observe, and leaves the game of the kind that it was."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from functools import cache
from pkgutil import resolve_name
from typing import Any, Protocol

import gymnasium
from gymnasium import spaces

from ..spaces.parts import Space
from .turns import turns_in, waiting_agents

ByAgent = dict[Any, Any]

# Classes go by name, so that only the library of the game at hand is ever imported.
PARALLEL = "pettingzoo.utils.env:ParallelEnv"
IN_TURNS = "pettingzoo.utils.env:AECEnv"
RLLIB = "ray.rllib.env.multi_agent_env:MultiAgentEnv"
_ADAPTERS = {
    "ray.rllib.env.wrappers.pettingzoo_env:ParallelPettingZooEnv": "par_env",
    "ray.rllib.env.wrappers.pettingzoo_env:PettingZooEnv": "env",
}


class View(Protocol):
    """The agents' new spaces, and the way from their old observations to their new ones."""

    spaces: dict[Any, Space]

    def __call__(self, observations: ByAgent) -> ByAgent: ...


class InfoView(ABC):
    """A view that also reads the agents' infos. `idle` has those that need not act on this step."""

    spaces: dict[Any, Space]

    @abstractmethod
    def __call__(self, observations: ByAgent, infos: ByAgent, idle: Collection[Any]) -> ByAgent: ...


def kind_of(env: Any) -> str | None:
    """Return which library's game of several agents this is, or None if it is no game."""
    names = _class_names(_bare(env))
    return next((kind for kind in _WRAPPERS if kind in names), None)


def game_in(env: Any) -> Any:
    """Return the PettingZoo game inside one of RLlib's adapters, or else the game itself."""
    env = _bare(env)
    if isinstance(env, _RLlib):
        return game_in(env.env)
    held = [_ADAPTERS[name] for name in _class_names(env) if name in _ADAPTERS]
    return getattr(env, held[0]) if held else env


def spaces_by_agent(env: Any) -> dict[Any, Space]:
    """Return each agent's observation space, in an order that is the same in every process."""
    env, game = _bare(env), game_in(env)
    agents = getattr(game, "possible_agents", [])
    # RLlib derives possible_agents from a set, whose order differs between processes.
    if kind_of(game) == RLLIB and getattr(game, "_agent_ids", None):
        agents = sorted({*agents, *game._agent_ids})
    if not agents:
        raise ValueError(
            f"The game {type(game).__name__} does not say who may play. Set its possible_agents "
            "in its constructor."
        )
    if kind_of(env) != RLLIB:
        return {agent: env.observation_space(agent) for agent in agents}
    # An adapter has spaces only for the agents that were there at its first reset.
    known = agents if game is env else env.possible_agents
    return {agent: env.get_observation_space(agent) for agent in agents if agent in known}


def action_space_of(env: Any, agent: Any) -> Space:
    return _bare(env).get_action_space(agent) if kind_of(env) == RLLIB else env.action_space(agent)


def infos_of(env: Any, given: ByAgent) -> ByAgent:
    """Return the infos that the game gave.

    RLlib's adapter loses those of an AEC game at a reset.
    """
    if given:
        return given
    game = game_in(env)
    return game.infos if kind_of(game) == IN_TURNS else given


def with_view(env: Any, view: View | InfoView) -> Any:
    return _wrapper_class(kind_of(env))(env, view)


class _Viewed:
    def __init__(self, env: Any, view: View | InfoView) -> None:
        self.env, self._view, self.observation_spaces = env, view, view.spaces

    def __reduce__(self) -> tuple[Any, ...]:
        return with_view, (self.env, self._view)  # Pickle cannot find its class by name.


class _AtOnce(_Viewed):
    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        observations, infos = self.env.reset(seed=seed, options=options)
        return self._seen(observations, infos), infos

    def step(self, actions: ByAgent) -> tuple[ByAgent, ...]:
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        seen = self._seen(observations, infos, terminated, truncated)
        return seen, rewards, terminated, truncated, infos

    def _seen(self, observations: ByAgent, infos: ByAgent, *ends: ByAgent) -> ByAgent:
        if not isinstance(self._view, InfoView):
            return self._view(observations)
        done = {agent for flags in ends for agent, flag in flags.items() if flag}
        idle = observations if "__all__" in done else done | waiting_agents(turns_in(self.env))
        return self._view(observations, infos_of(self.env, infos), idle)


class _PettingZoo(_Viewed):
    def observation_space(self, agent: Any) -> Space:
        return self._view.spaces[agent]


class _Parallel(_PettingZoo, _AtOnce):
    pass


class _InTurns(_PettingZoo):
    def observe(self, agent: Any) -> Any:
        game = self.env
        if (observation := game.observe(agent)) is None:
            return None
        if not isinstance(self._view, InfoView):
            return self._view({agent: observation})[agent]
        is_done = game.terminations.get(agent, True) or game.truncations[agent]
        idle = [agent] if is_done or agent != game.agent_selection else []
        return self._view({agent: observation}, game.infos, idle)[agent]


class _RLlib(_AtOnce):
    """A wrapper for RLlib's games. It is its own `unwrapped`, where RLlib reads the spaces."""

    def __init__(self, env: Any, view: View | InfoView) -> None:
        super().__init__(env, view)
        game = env.unwrapped
        self.possible_agents, self._agent_ids = [*view.spaces], {*view.spaces}
        self.action_spaces = {agent: game.get_action_space(agent) for agent in view.spaces}
        self.action_space = game.action_space
        # RLlib's adapters pass on neither of these, nor can they call a PettingZoo game's render().
        inner = game_in(env)
        self.metadata = getattr(inner, "metadata", game.metadata)
        self.render_mode = getattr(inner, "render_mode", None)
        # The older attribute holds a space for each agent, or one that they share.
        older, first = game.observation_space, self.possible_agents[0]
        if isinstance(older, Mapping) and first in older.keys():  # noqa: SIM118
            self.observation_space: Space = spaces.Dict(view.spaces)
        elif older is not None:
            self.observation_space = view.spaces[first]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.env.unwrapped, name)

    def __setattr__(self, name: str, value: Any) -> None:
        """Set on the game whatever would be read from it, such as a curriculum's level."""
        if name == "env" or name.startswith("_") or hasattr(type(self), name):
            super().__setattr__(name, value)
        else:
            setattr(self.env.unwrapped, name, value)

    @property
    def agents(self) -> list[Any]:
        return self.env.unwrapped.agents

    def render(self) -> Any:
        inner = game_in(self.env)
        return self.env.render() if kind_of(inner) == RLLIB else inner.render()

    def close(self) -> None:
        self.env.close()


_WRAPPERS = {
    PARALLEL: (_Parallel, "pettingzoo.utils.wrappers:BaseParallelWrapper"),
    IN_TURNS: (_InTurns, "pettingzoo.utils.wrappers:BaseWrapper"),
    RLLIB: (_RLlib, RLLIB),
}


@cache
def _wrapper_class(kind: str) -> type:
    ours, theirs = _WRAPPERS[kind]
    return type("WrappedGame", (ours, resolve_name(theirs)), {"__module__": __name__})


def _bare(env: Any) -> Any:
    """Take off what `gymnasium.make` puts around one of RLlib's games."""
    return env.unwrapped if isinstance(env, gymnasium.Wrapper) else env


def _class_names(env: Any) -> list[str]:
    return [f"{base.__module__}:{base.__name__}" for base in type(env).__mro__]
