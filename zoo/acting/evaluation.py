"""What `zoo.evaluate` gives."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from scipy.special import stdtrit

from .playing import Episode

_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Evaluation:
    returns: list[float]
    """Each episode's. In a game, it is the sum over the agents."""
    lengths: list[int]
    was_cut: list[bool]
    """Whether `max_steps` ended each episode."""
    by_agent: dict[Any, "Evaluation"] = field(default_factory=dict)
    """In a game, each agent's own returns."""

    @classmethod
    def _of(cls, episodes: Sequence[Episode]) -> Self:
        returns, lengths, cuts = map(list, zip(*episodes, strict=True))
        whole = cls([math.fsum(by_agent.values()) for by_agent in returns], lengths, cuts)
        agents = dict.fromkeys(
            agent for by_agent in returns for agent in by_agent if agent is not None
        )
        each = {key: replace(whole, returns=[x.get(key, 0.0) for x in returns]) for key in agents}
        return replace(whole, by_agent={**each})

    @property
    def mean(self) -> float:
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
        episodes = f"{count} episode{'s' * (count > 1)} of {steps:,.0f} steps on average"
        cuts = f"; the step limit cut {sum(self.was_cut)}" if any(self.was_cut) else ""
        agents = (f"\n  {agent}: {result._score()}" for agent, result in self.by_agent.items())
        return f"{self._score()}, over {episodes}{cuts}{''.join(agents)}"

    def _score(self) -> str:
        margin = f" ± {self._margin:.3g}" if math.isfinite(self._margin) else ""
        return f"{self.mean:.5g}{margin}"
