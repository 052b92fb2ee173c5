"""What `zoo.evaluate` gives."""

import math
import statistics
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

from scipy.special import stdtrit

from ..suggestions import suggest
from .playing import Episode

_CONFIDENCE = 0.95
_SUCCESS = "is_success"  # Gymnasium's and Stable-Baselines3's name.
_MOST_SHOWN = 5


@dataclass(frozen=True)
class Evaluation:
    """The episodes that `zoo.evaluate` played."""

    returns: list[float]
    """Each episode's. In a game, it is the sum over the agents."""
    lengths: list[int]
    """Each episode's number of steps."""
    was_cut: list[bool]
    """Whether `max_steps` ended each episode."""
    by_agent: dict[Any, "Evaluation"] = field(default_factory=dict)
    """In a game, each player's own results."""
    info: dict[str, list[Any]] = field(default_factory=dict)
    """By key, the value in each episode's last info, or None where that lacked it."""
    wins: int | None = None
    """For a player of a game for two, the episodes in which its return was the higher."""
    draws: int | None = None
    """Those in which the two returns were equal. A game that was cut counts as it stood."""
    losses: int | None = None
    """Those in which its return was the lower."""

    @classmethod
    def _of(
        cls, episodes: Sequence[Episode], keys: Sequence[str] = (), requires_keys: bool = True
    ) -> Self:
        if requires_keys:
            _require_keys(episodes, keys)
        totals = [math.fsum(x.returns.values()) for x in episodes]
        whole = cls(totals, [x.length for x in episodes], [x.was_cut for x in episodes])
        agents = dict.fromkeys(agent for x in episodes for agent in x.returns)
        each = {
            agent: replace(
                whole,
                returns=[x.returns.get(agent, 0.0) for x in episodes],
                info=_values_of([x.infos.get(agent, {}) for x in episodes], keys),
            )
            for agent in agents
        }
        if len(each) == 2:
            (first, one), (second, other) = each.items()
            each = {first: one._against(other), second: other._against(one)}
        return each[None] if None in each else replace(whole, by_agent={**each})

    def _against(self, other: Self) -> Self:
        leads = [x - y for x, y in zip(self.returns, other.returns, strict=True)]
        wins, losses = sum(x > 0 for x in leads), sum(x < 0 for x in leads)
        return replace(self, wins=wins, draws=len(leads) - wins - losses, losses=losses)

    @property
    def mean(self) -> float:
        """The mean return."""
        return statistics.fmean(self.returns)

    @property
    def interval(self) -> tuple[float, float]:
        """The mean's 95% confidence interval, by Student's t. One episode bounds nothing."""
        return self.mean - self._margin, self.mean + self._margin

    @property
    def _margin(self) -> float:
        count = len(self.returns)
        if count < 2 or not math.isfinite(self.mean):
            return math.inf
        error = statistics.stdev(self.returns) / math.sqrt(count)
        return float(stdtrit(count - 1, (1 + _CONFIDENCE) / 2)) * error

    def __str__(self) -> str:
        count, steps = len(self.returns), statistics.fmean(self.lengths)
        length = f"{steps:,.0f} step{'s' * (round(steps) != 1)}"
        episodes = f"{count} episode{'s' * (count > 1)} of {length} on average"
        cuts = f"; the step limit cut {sum(self.was_cut)}" if any(self.was_cut) else ""
        lines = [f"{self._score()}, over {episodes}{cuts}", *self._details()]
        for agent, result in self.by_agent.items():
            lines.append("; ".join([f"{agent}: {result._score()}", *result._details()]))
        return "\n  ".join(lines)

    def _details(self) -> list[str]:
        details = [f"{key}: {_summary(key, values)}" for key, values in self.info.items()]
        if self.wins or self.losses:  # Two that always earn alike are a team.
            details.insert(0, f"won {self.wins}, drew {self.draws}, lost {self.losses}")
        return details

    def _score(self) -> str:
        margin = f" ± {float(f'{self._margin:.3g}'):g}" if math.isfinite(self._margin) else ""
        return f"{self.mean:.5g}{margin}"


def _require_keys(episodes: Sequence[Episode], keys: Sequence[str]) -> None:
    known = dict.fromkeys(key for x in episodes for info in x.infos.values() for key in info)
    if missing := [key for key in keys if key not in known]:
        hint = suggest(missing[0], map(str, known)) if known else "They are all empty."
        raise ValueError(f"No episode's last info has the key {missing[0]!r}. {hint}")


def _values_of(infos: list[Any], keys: Sequence[str]) -> dict[str, list[Any]]:
    return {
        key: [_plain(info.get(key)) for info in infos]
        for key in (_SUCCESS, *keys)
        if any(key in info for info in infos)
    }


def _plain(value: Any) -> Any:
    """Return Python's own number or list in place of NumPy's."""
    return value.tolist() if hasattr(value, "tolist") else value


def _summary(key: str, values: list[Any]) -> str:
    """Give the share of a flag, the mean of a number, and else the commonest values."""
    given = [value for value in values if value is not None]
    if all(isinstance(value, bool) or (key == _SUCCESS and value in (0, 1)) for value in given):
        return f"{sum(given):.0f} of {len(values)} episodes, {sum(given) / len(values):.0%}"
    if all(isinstance(value, Real) for value in given):
        share = f", in the {len(given)} episodes that have it" if len(given) < len(values) else ""
        return f"{statistics.fmean(given):.4g} on average{share}"
    counts = Counter(map(str, given)).most_common(_MOST_SHOWN)
    return ", ".join(f"{textwrap.shorten(value, 80)} in {count}" for value, count in counts)
