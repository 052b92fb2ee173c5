"""`zoo.diagnose`."""

import sys
from collections.abc import Iterator
from functools import cache
from statistics import fmean
from typing import Any

from ..acting.agent import Agent
from ..acting.evaluation import Evaluation
from ..diagnosis.activations import gradient_sizes
from ..diagnosis.critic import fit_of
from ..diagnosis.recording import Recording
from ..diagnosis.report import Diagnosis
from ..diagnosis.rules import failures_in
from ..training.environments import opened
from .evaluate import as_in_training, played, players, require_counts
from .load import load

EPISODES, MAX_STEPS = 10, 1000


def diagnose(
    source: Any,
    env: Any,
    episodes: int = EPISODES,
    *,
    seed: int = 0,
    max_steps: int = MAX_STEPS,
    module_id: str | None = None,
    trust: bool = False,
) -> Diagnosis:
    """Watch a policy's layers while it plays, and report what keeps it from learning.

    It plays the episodes with sampled actions, and then as many at random. The source stays as it
    is. The report has `ok`, `failures` and `layers`.

    Args:
        source: An agent, or anything that `zoo.load` opens. A live algorithm also shows the
            gradients of its last update.
        env: An environment, or a game whose agents all have the policy's spaces, built or as
            `zoo.make_config` takes it.
        episodes: How many to play.
        seed: That of the first episode. The next has `seed + 1`, and so on.
        max_steps: The most steps of one episode.
        module_id: Which of several policies.
        trust: Whether a checkpoint may run the code that came with it.
    """
    require_counts(episodes, max_steps, seed)
    agent = source if isinstance(source, Agent) else load(source, module_id, trust=trust)
    recording, seeds = Recording(agent), range(seed, seed + episodes)
    with opened(env) as built, recording.watching():
        _, built = as_in_training(agent, built, trust)
        at_random = players(agent, built, at_random=True)

        @cache
        def own(seat: Any) -> Any:
            at_random(seat)  # It refuses an environment that does not fit.
            return recording.player(seat)

        for player_of in (own, cache(lambda seat: recording.player(seat, at_random(seat)))):
            for episode in played(built, player_of, seeds, True, max_steps):
                recording.finish(episode, is_own=player_of is own)
    layers, gradients = recording.activations.layers(), _gradients_in(source, module_id)
    for layer in layers:
        layer.gradient = gradients.get(layer.name)
    actor = recording.actor
    model = actor.policy.network if actor.policy else actor.selector.model
    measures = [*_measures(recording)]
    return Diagnosis(type(model).__name__, failures_in(recording), layers=layers, measures=measures)


def _measures(recording: Recording) -> Iterator[str]:
    own, random = (Evaluation._of(x).mean for x in (recording.episodes, recording.random_episodes))
    yield f"Return: {own:.4g} with sampled actions, and {random:.4g} at random"
    if recording.entropies:
        yield f"Entropy: {fmean(recording.entropies):.0%} of the most that the legal actions allow"
    if recording.stds:
        yield f"Standard deviation of the actions: {fmean(recording.stds):.2g}, before scaling"
    if fit := fit_of(recording.trajectories):
        yield f"The critic explains {fit.explained:.0%} of the returns' variance"


def _gradients_in(source: Any, module_id: str | None) -> dict[str, float]:
    if "ray.rllib" not in sys.modules:  # Then the source is no live algorithm.
        return {}
    from ..rllib.common.kinds import is_live
    from ..rllib.policies.live import map_models

    by_policy = map_models(source, gradient_sizes) if is_live(source) else {}
    with_any = {key: sizes for key, sizes in by_policy.items() if sizes}
    return with_any.get(module_id or next(iter(with_any), ""), {})
