"""Plays one episode of an environment or of a game."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..wrappers.games import IN_TURNS, PARALLEL, kind_of


class Episode(NamedTuple):
    returns: dict[Any, float]
    """By agent, or under None if there is only one."""
    length: int
    was_cut: bool


class _Table:
    """Asks the players, and tells each what it has earned since its last action."""

    def __init__(self, player_of: Callable[[Any], Any], explore: bool) -> None:
        self._player_of, self._explore = player_of, explore
        self.returns: dict[Any, float] = defaultdict(float)
        self._since_action: dict[Any, float] = {}

    def ask(self, agent: Any, observation: Any) -> Any:
        player = self._player_of(agent)
        if agent not in self._since_action:
            player.reset()
        reward, self._since_action[agent] = self._since_action.get(agent), 0.0
        self.returns[agent] += 0.0
        return player.act(observation, reward=reward, explore=self._explore)

    def pay(self, rewards: dict[Any, Any]) -> None:
        for agent, reward in rewards.items():
            self.returns[agent] += float(reward)
            if agent in self._since_action:
                self._since_action[agent] += float(reward)


def play(
    env: Any,
    player_of: Callable[[Any], Any],
    seed: int,
    explore: bool,
    max_steps: int,
    watch: Callable[[], None] = lambda: None,
) -> Episode:
    """`watch` is called after the reset, and after each step."""
    table, kind = _Table(player_of, explore), kind_of(env)
    steps = _alone if kind is None else _in_turns if kind == IN_TURNS else _at_once
    for length, is_over in enumerate(steps(env, table, seed)):
        watch()
        if is_over or length == max_steps:
            break
    return Episode(dict(table.returns), length, not is_over)


# Each yields whether the episode is over: after the reset, and after each step.


def _alone(env: Any, table: _Table, seed: int) -> Iterator[bool]:
    observation, _ = env.reset(seed=seed)
    yield False
    while True:
        observation, reward, terminated, truncated, _ = env.step(table.ask(None, observation))
        table.pay({None: reward})
        yield bool(terminated or truncated)


def _at_once(env: Any, table: _Table, seed: int) -> Iterator[bool]:
    observations, _ = env.reset(seed=seed)
    done: set[Any] = set()
    is_parallel = kind_of(env) == PARALLEL
    yield False
    while True:
        actions = {key: table.ask(key, x) for key, x in observations.items() if key not in done}
        observations, rewards, terminated, truncated, _ = env.step(actions)
        table.pay(rewards)
        done = {key for flags in (terminated, truncated) for key, flag in flags.items() if flag}
        yield not env.agents if is_parallel else "__all__" in done


def _in_turns(env: Any, table: _Table, seed: int) -> Iterator[bool]:
    env.reset(seed=seed)
    yield False
    while True:
        env.step(table.ask(env.agent_selection, env.observe(env.agent_selection)))
        table.pay(env.rewards)
        while env.agents and any(env.last(observe=False)[2:4]):
            env.step(None)  # It takes a finished agent out of the game.
        yield not env.agents
