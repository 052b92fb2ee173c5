"""Plays one episode of an environment or of a game."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sized
from typing import Any, NamedTuple

from ..wrappers.games import IN_TURNS, PARALLEL, infos_of, kind_of
from ..wrappers.turns import turns_in, waiting_agents
from .random_player import RandomPlayer


class RewardError(ValueError):
    """A reward is not one number."""


class Episode(NamedTuple):
    returns: dict[Any, float]
    """By agent, or under None if there is only one."""
    length: int
    was_cut: bool
    infos: dict[Any, Any]
    """Each agent's last."""
    terminated: set[Any]
    """The agents whose episode came to an end, and did not only run out of time."""


class FunctionPlayer:
    """Plays by a function from an observation to an action."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def reset(self) -> None:
        if reset := getattr(self._function, "reset", None):
            reset()

    def act(self, observation: Any, **_: Any) -> Any:
        if (action := self._function(observation)) is None:
            raise ValueError(f"The player {_in_one_line(self._function)} returned no action.")
        return action


class _Table:
    """Asks the players, and tells each what it has earned since its last action."""

    def __init__(self, player_of: Callable[[Any], Any], explore: bool) -> None:
        self._player_of, self._explore = player_of, explore
        self.returns: dict[Any, float] = defaultdict(float)
        self.infos: dict[Any, Any] = {}
        self.terminated: set[Any] = set()
        self._since_action: dict[Any, float] = {}

    def ask(self, agent: Any, observation: Any, info: Any) -> Any:
        player = self._player_of(agent)
        if agent not in self._since_action:
            player.reset()
        reward, self._since_action[agent] = self._since_action.get(agent), 0.0
        self.returns[agent] += 0.0
        if isinstance(player, RandomPlayer):
            return player.act(observation, info)
        return player.act(observation, reward=reward, explore=self._explore)

    def note(self, rewards: dict[Any, Any], terminated: Any, infos: Any) -> None:
        """Take in a step's results, by agent."""
        self.infos.update(infos)
        self.terminated.update(agent for agent, flag in terminated.items() if flag)
        for agent, given in rewards.items():
            reward = _as_number(given, agent)
            self.returns[agent] += reward
            if agent in self._since_action:
                self._since_action[agent] += reward


def _as_number(reward: Any, agent: Any) -> float:
    try:
        return float(reward)
    except (TypeError, ValueError, RuntimeError):
        if agent is None and isinstance(reward, Sized) and not isinstance(reward, str):
            raise RewardError(
                f"This is an environment for several agents, or objectives: its reward is "
                f"{_in_one_line(reward)}. Sum it with gymnasium.wrappers.TransformReward, or make "
                "it a PettingZoo game or a MultiAgentEnv, and train with zoo.configure in Python."
            ) from None
        whose = "The reward" if agent is None else f"The reward of {agent!r}"
        raise RewardError(f"{whose} must be one number, and is {_in_one_line(reward)}.") from None


def _in_one_line(value: Any) -> str:
    return textwrap.shorten(repr(value), 80)


def play(
    env: Any,
    player_of: Callable[[Any], Any],
    seed: int,
    explore: bool,
    max_steps: int,
    watch: Callable[[], None] = lambda: None,
) -> Episode:
    """Play one episode. `watch` is called after the reset, and after each step."""
    table, kind = _Table(player_of, explore), kind_of(env)
    steps = _alone if kind is None else _in_turns if kind == IN_TURNS else _at_once
    for length, is_over in enumerate(steps(env, table, seed)):
        watch()
        if is_over or length == max_steps:
            break
    # Copies, since an environment may fill the same dict in every episode.
    infos = {agent: dict(x) for agent, x in table.infos.items() if isinstance(x, Mapping)}
    return Episode(dict(table.returns), length, not is_over, infos, table.terminated)


# Each yields whether the episode is over: after the reset, and after each step.


def _alone(env: Any, table: _Table, seed: int) -> Iterator[bool]:
    observation, info = env.reset(seed=seed)
    yield False
    while True:
        action = table.ask(None, observation, info)
        observation, reward, terminated, truncated, info = env.step(action)
        table.note({None: reward}, {None: terminated}, {None: info})
        yield bool(terminated or truncated)


def _at_once(env: Any, table: _Table, seed: int) -> Iterator[bool]:
    observations, infos = env.reset(seed=seed)
    done: set[Any] = set()
    is_parallel, turns = kind_of(env) == PARALLEL, turns_in(env)
    yield False
    while True:
        idle, infos = done | waiting_agents(turns), infos_of(env, infos)
        actions = {
            agent: table.ask(agent, observation, infos.get(agent))
            for agent, observation in observations.items()
            if agent not in idle
        }
        observations, rewards, terminated, truncated, infos = env.step(actions)
        table.note(rewards, terminated, infos_of(env, infos))
        done = {key for flags in (terminated, truncated) for key, flag in flags.items() if flag}
        yield not env.agents if is_parallel else "__all__" in done


def _in_turns(env: Any, table: _Table, seed: int) -> Iterator[bool]:
    env.reset(seed=seed)
    yield False
    while True:
        agent = env.agent_selection
        env.step(table.ask(agent, env.observe(agent), env.infos.get(agent)))
        table.note(env.rewards, env.terminations, env.infos)
        while env.agents and any(env.last(observe=False)[2:4]):
            env.step(None)  # It takes a finished agent out of the game.
        yield not env.agents
