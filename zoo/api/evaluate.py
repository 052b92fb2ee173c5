"""`zoo.evaluate`."""

import copy
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any

import torch

from ..acting.agent import Agent
from ..acting.evaluation import Evaluation
from ..acting.files import find_file
from ..acting.playing import Episode, FunctionPlayer, play
from ..acting.random_player import RandomPlayer
from ..core.side_effects import random_state_kept
from ..spaces.parts import Space, parts_of
from ..training.environments import opened
from ..wrappers.games import RLLIB, action_space_of, kind_of, spaces_by_agent
from ..wrappers.mask_from_env import MaskFromEnv
from ..wrappers.needed import has_mask, offers_mask
from .load import load

logger = logging.getLogger(__name__)

RANDOM = "random"
MAX_STEPS = 10_000


def evaluate(
    source: Any,
    env: Any,
    episodes: int = 20,
    *,
    explore: bool = False,
    seed: int = 0,
    max_steps: int = MAX_STEPS,
    info: str | Sequence[str] = (),
    swap_seats: bool = False,
    trust: bool = False,
) -> Evaluation:
    """Play seeded episodes, and return their returns and lengths.

    It changes neither an agent's memory nor torch's random state.

    Args:
        source: An agent, anything that `zoo.load` opens, a function from an observation to an
            action, or "random" for random legal actions. In a game it serves every agent, unless
            it is a dict with a source for each.
        env: An environment or a game of RLlib's or PettingZoo's, built or as `zoo.make_config`
            takes it.
        episodes: How many to play.
        explore: Whether to sample the actions, instead of taking the most probable.
        seed: That of the first episode. The next has `seed + 1`, and so on.
        max_steps: The most steps of one episode.
        info: The keys to report from each episode's last info. "is_success" is reported unasked.
        swap_seats: Whether the two players of a game change places for every second episode. Each
            one's results stay under the key that it was given with.
        trust: Whether a checkpoint may run the code that came with it.
    """
    require_counts(episodes, max_steps, seed)
    keys = [info] if isinstance(info, str) else [*(info or ())]
    with opened(env) as built:
        seeds = range(seed, seed + episodes)
        source, built = as_in_training(source, built, trust)
        if swap_seats:
            games = _in_both_seats(source, built, trust, seeds, explore, max_steps)
        else:
            games = played(built, players(source, built, trust=trust), seeds, explore, max_steps)
        result = Evaluation._of([*games], keys)
    if cuts := sum(result.was_cut):
        logger.warning("max_steps=%d cut %d of the %d episodes short.", max_steps, cuts, episodes)
    return result


def require_counts(episodes: int, max_steps: int, seed: int) -> None:
    """Refuse the numbers with which no episodes can be played."""
    limits = {"episodes": (episodes, 1), "max_steps": (max_steps, 1), "seed": (seed, 0)}
    for name, (value, least) in limits.items():
        if not isinstance(value, Integral) or value < least:
            raise ValueError(f"{name} is a whole number from {least} up, not {value!r}.")


def _in_both_seats(
    source: Any, env: Any, trust: bool, seeds: range, explore: bool, max_steps: int
) -> Iterator[Episode]:
    """Play every second episode from the other seats, and credit each player under its own key."""
    if not (isinstance(source, Mapping) and len(source) == 2):
        raise ValueError("swap_seats is for a game of two, and needs a dict of its two players.")
    first, second = source
    other = {first: second, second: first}
    as_given = players(source, env, trust=trust)
    swapped = players({other[key]: player for key, player in source.items()}, env, trust=trust)
    for pair in range(0, len(seeds), 2):
        yield from played(env, as_given, seeds[pair : pair + 1], explore, max_steps)
        for episode in played(env, swapped, seeds[pair + 1 : pair + 2], explore, max_steps):
            yield episode._replace(
                returns={other[seat]: x for seat, x in episode.returns.items()},
                infos={other.get(seat, seat): x for seat, x in episode.infos.items()},
            )


def as_in_training(source: Any, env: Any, trust: bool) -> tuple[Any, Any]:
    """Return the source, and the environment with the mask that `zoo.make_config` gave it."""
    agent = next(iter(spaces_by_agent(env))) if kind_of(env) else None
    if isinstance(source, Mapping) and agent is None:  # `players` refuses that.
        return source, env
    given = source.values() if isinstance(source, Mapping) else [source]
    first = next((each for each in given if _is_policy(each)), None)
    if first is None or has_mask(_spaces(env, agent)[0]):
        return source, env
    if agent is None:  # It need not be opened again.
        source = first = _agent(source, None, trust)
    elif isinstance(source, Mapping):
        agent = next(key for key, each in source.items() if each is first)
    if has_mask(_agent(first, agent, trust).observation_space) and offers_mask(env):
        env = MaskFromEnv(env)
    return source, env


def played(
    env: Any,
    player_of: Callable[[Any], Any],
    seeds: Iterable[int],
    explore: bool,
    max_steps: int,
    watch: Callable[[], None] = lambda: None,
) -> Iterator[Episode]:
    """Play one episode for each seed. `watch` is called at every step, as to record a frame."""
    for seed in seeds:
        with random_state_kept():
            torch.manual_seed(seed)
            episode = play(env, player_of, int(seed), explore, max_steps, watch)
        yield episode


def players(
    source: Any, env: Any, at_random: bool = False, trust: bool = False
) -> Callable[[Any], Any]:
    """Return a function that gives each agent's player, which has a memory of its own.

    With `at_random`, a player takes random actions among those that the source's mask allows.
    """
    if isinstance(source, Mapping):
        agents = [*spaces_by_agent(env)] if kind_of(env) else []
        if source.keys() != set(agents):
            wanted = f"one for each of {agents}" if agents else "one source, since this is no game"
            raise ValueError(f"There are sources for {[*source]!r:.200}. Give {wanted}.")
    sources = source if isinstance(source, Mapping) else {}

    @cache
    def player_of(agent: Any) -> Any:
        chosen, (observations, actions) = sources.get(agent, source), _spaces(env, agent)
        if is_random(chosen):
            return RandomPlayer(observations, actions, _alike(observations, actions))
        if _is_function(chosen):
            return FunctionPlayer(chosen)
        player = _agent(chosen, agent, trust)
        _require_fit(player, observations, actions)
        return RandomPlayer(observations, actions, player) if at_random else player

    def _alike(*spaces: Space) -> Agent | None:
        """Return a trained player with these spaces, whose mask a random one can follow."""
        others = [key for key, given in sources.items() if _is_policy(given)]
        alike = [player_of(key) for key in others if _spaces(env, key) == spaces]
        return next((other for other in alike if isinstance(other, Agent)), None)

    return player_of


def _require_fit(player: Agent, observations: Space, actions: Space) -> None:
    """Raise if the policy's spaces are not the environment's.

    A nested observation may lack the critic's entries, so `act` checks which ones it has.
    """
    expected = player.observation_space
    theirs = _choices_in(observations)
    fits = all(theirs.get(path, values) == values for path, values in _choices_in(expected).items())
    if player.action_space != actions:
        misfit = f"acts in {player.action_space}, and this environment in {actions}"
    elif not fits or (expected.shape and expected.shape != observations.shape):
        misfit = f"observes {expected}, and this environment gives {observations}"
    else:
        return
    raise ValueError(
        f"The policy {misfit}. Give the environment that it was trained on, with its wrappers."
    )


def _choices_in(space: Space) -> dict[Any, Any]:
    """Return the range of each discrete part, by its path."""
    discrete = (part for part in parts_of(space) if part.is_categorical)
    return {part.path: (part.starts.tolist(), part.counts.tolist()) for part in discrete}


def is_random(source: Any) -> bool:
    return isinstance(source, str) and source == RANDOM and not Path(source).exists()


def _is_function(source: Any) -> bool:
    """Return whether it is called as a player. Models can be called too, but not like that."""
    is_model = hasattr(source, "model_config") or isinstance(source, type | torch.nn.Module)
    return callable(source) and not is_model


def _is_policy(source: Any) -> bool:
    return not (is_random(source) or _is_function(source))


def _agent(source: Any, agent: Any, trust: bool) -> Agent:
    if isinstance(source, Agent):
        fresh = copy.copy(source)
        fresh.reset()
        return fresh
    if agent is None or find_file(source):
        return load(source, trust=trust)
    from ..rllib.policies.actors import open_actor_for

    return Agent(open_actor_for(source, agent, trust))


def _spaces(env: Any, agent: Any) -> tuple[Space, Space]:
    if (kind := kind_of(env)) is None:
        return env.observation_space, env.action_space
    space_of = env.unwrapped.get_observation_space if kind == RLLIB else env.observation_space
    return space_of(agent), action_space_of(env, agent)
