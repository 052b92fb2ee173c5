"""Times or weighs two pieces of work side by side."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

from torch.profiler import ProfilerActivity, profile

Work = Callable[[], object]


@dataclass(frozen=True)
class Ratio:
    work: str
    against: str
    rounds: list[float]

    def __str__(self) -> str:
        spread = f"{min(self.rounds):.2f} to {max(self.rounds):.2f}"
        return f"| {self.work} | {self.against} | {statistics.median(self.rounds):.2f} | {spread} |"


def time_ratios(
    numerator: Work,
    denominator: Work,
    rounds: int,
    calls: int = 1,
    clock: Callable[[], float] = time.perf_counter,
) -> list[float]:
    """The two take turns, so a machine that slows down slows both. Each warms up first."""

    def seconds(work: Work) -> float:
        start = clock()
        for _ in range(calls):
            work()
        return clock() - start

    numerator(), denominator()
    return [seconds(numerator) / seconds(denominator) for _ in range(rounds)]


def peak_bytes(work: Work) -> int:
    """The most that torch has allocated at once. It is the same in every run."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        work()
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    return max(accumulate(e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())))
