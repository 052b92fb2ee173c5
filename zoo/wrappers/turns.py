"""Finds whose turn it is in a game of turns that PettingZoo has dressed as a parallel one.

`turn_based_aec_to_parallel` shows every agent on every step, the waiting ones with an empty mask,
and then drops all actions but one.
"""

from collections import defaultdict
from typing import Any

_CONVERTER = "turn_based_aec_to_parallel_wrapper"


def turns_in(env: Any) -> Any:
    """Return the AEC game inside that converter, under any wrappers and adapters, or else None."""
    while env is not None:
        if any(base.__name__ == _CONVERTER for base in type(env).__mro__):
            return env.aec_env
        held = getattr(env, "__dict__", {})
        env = held.get("par_env", held.get("env"))
    return None


def waiting_agents(game: Any) -> set[Any]:
    """Return the agents of an AEC game that are still in it, and have no move now.

    None has none.
    """
    if game is None:
        return set()
    return {
        agent
        for agent in game.agents
        if not (
            agent == game.agent_selection or game.terminations[agent] or game.truncations[agent]
        )
    }


def hide_waiting_agents(env: Any) -> None:
    """Have one of RLlib's games ask only for the actions that count. Others stay as they are."""
    if (game := turns_in(env)) is not None:
        in_turns = _WithoutWaiting(env, game)
        # In place, since RLlib's hooks get an environment and cannot give another back.
        env.reset, env.step = in_turns.reset, in_turns.step


class _WithoutWaiting:
    """Hides the agents that wait for their turn.

    What an agent earns while it waits comes with its next observation, as in an AEC game.
    """

    def __init__(self, env: Any, game: Any) -> None:
        self._reset, self._step, self._game = env.reset, env.step, game
        self._owed: dict[Any, float] = defaultdict(float)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, ...]:
        self._owed.clear()
        return self._shown(*self._reset(seed=seed, options=options))

    def step(self, actions: dict[Any, Any]) -> tuple[Any, ...]:
        observations, rewards, *rest = self._step(actions)
        for agent, reward in rewards.items():
            self._owed[agent] += reward
        observations, *rest = self._shown(observations, *rest)
        return observations, {agent: self._owed.pop(agent, 0.0) for agent in observations}, *rest

    def _shown(self, *by_agent: dict[Any, Any]) -> tuple[dict[Any, Any], ...]:
        waiting = waiting_agents(self._game)
        return tuple(
            {key: x for key, x in values.items() if key not in waiting} for values in by_agent
        )
