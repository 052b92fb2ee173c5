"""The stored curves: one CSV file, to which each run is added as it ends."""

from collections import defaultdict
from pathlib import Path

from ..stored import append, rows_in
from .learners import Point

FILE = Path(__file__).with_name("curves.csv")

Results = dict[tuple[str, str], dict[int, list[Point]]]
"""By task and learner, each seed's curve."""


def read() -> Results:
    results: Results = defaultdict(dict)
    for row in rows_in(FILE):
        point = Point(int(row["steps"]), float(row["seconds"]), float(row["score"]))
        results[row["task"], row["learner"]].setdefault(int(row["seed"]), []).append(point)
    return results


def add(task: str, learner: str, seed: int, curve: list[Point]) -> None:
    run = {"task": task, "learner": learner, "seed": seed}
    points = [x._replace(seconds=f"{x.seconds:.1f}", score=f"{x.score:.4g}") for x in curve]
    append(FILE, [run | point._asdict() for point in points])
