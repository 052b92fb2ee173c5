"""How much of the returns a critic explains, beside how much there is to explain.

A policy file does not hold the discount, and the learner's rewards may have been scaled. So the
critic gets the benefit of whichever discount suits it best.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from .recording import Trajectory

_DISCOUNTS = 0.0, 0.5, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999
_OF_THE_PROBE = 0.9, 0.95
_NEIGHBOURS, _FEWEST_ROWS, _MOST_ROWS = 10, 100, 2000
FEWEST_EPISODES = 4


class CriticFit(NamedTuple):
    explained: float
    """The share of the returns' variance that the critic explains."""
    if_rescaled: float
    """The same, had its values the best scale."""
    by_neighbours: float
    """What the mean return of the most similar observations in other episodes explains."""


def fit_of(trajectories: list[Trajectory]) -> CriticFit | None:
    """Measure the critic, or return None if there is none or too few episodes."""
    if len(trajectories) < FEWEST_EPISODES or not all(x.values for x in trajectories):
        return None
    # The last step of a cut episode only lends its value to those before it.
    counts = np.concatenate(
        [[True] * (len(x.values) - 1) + [x.is_terminated] for x in trajectories]
    )
    values = np.concatenate([x.values for x in trajectories])[counts]
    if len(values) < 2:
        return None
    explained, if_rescaled = [0.0], [0.0]
    for gamma in _DISCOUNTS:
        returns = np.concatenate([_returns(x, gamma, x.values[-1]) for x in trajectories])[counts]
        if _varies(returns) and values.std() > 0:
            explained.append(1 - (returns - values).var() / returns.var())
            if_rescaled.append(max(np.corrcoef(returns, values)[0, 1], 0) ** 2)
    by_neighbours = max(_explained_by_neighbours(trajectories, x) for x in _OF_THE_PROBE)
    return CriticFit(max(explained), max(if_rescaled), by_neighbours)


def _returns(trajectory: Trajectory, gamma: float, if_cut: float) -> NDArray[np.float64]:
    """Return each step's discounted return. That of a cut episode's last step is `if_cut`."""
    returns = np.array(trajectory.rewards, float)
    if not trajectory.is_terminated:
        returns[-1] = if_cut
    for step in reversed(range(len(returns) - 1)):
        returns[step] += gamma * returns[step + 1]
    return returns


def _explained_by_neighbours(trajectories: list[Trajectory], gamma: float) -> float:
    rows: list[tuple[int, Any, float]] = []
    for index, trajectory in enumerate(trajectories):
        # Near a cut, the return lacks too much.
        horizon = 0 if trajectory.is_terminated else round(4 / (1 - gamma))
        steps = [*zip(trajectory.features, _returns(trajectory, gamma, 0), strict=True)]
        rows += [(index, *step) for step in steps[: max(len(steps) - horizon, 0)]]
    if len(rows) < _FEWEST_ROWS:
        return 0
    episodes, features, returns = map(
        np.array, zip(*rows[:: 1 + len(rows) // _MOST_ROWS], strict=True)
    )
    if not _varies(returns) or len(set(episodes)) < FEWEST_EPISODES:
        return 0
    features = np.nan_to_num(features, posinf=0, neginf=0).astype(float)
    features /= np.maximum(features.std(0), 1e-12)
    distances = np.where(episodes == episodes[:, None], np.inf, cdist(features, features))
    guesses = returns[distances.argsort(kind="stable")[:, :_NEIGHBOURS]].mean(1)
    return 1 - np.square(returns - guesses).mean() / returns.var()


def _varies(returns: NDArray[np.float64]) -> bool:
    """Return whether the returns differ by enough of their size to be worth telling apart."""
    return returns.std() > 0.05 * abs(returns.mean())
