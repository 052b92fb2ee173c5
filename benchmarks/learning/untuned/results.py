"""The stored curves: one CSV file, to which each run is added as it ends."""

import csv
from collections import defaultdict
from pathlib import Path

from filelock import FileLock

from .learners import Point

FILE = Path(__file__).with_name("curves.csv")
_COLUMNS = ["task", "learner", "seed", *Point._fields]

Results = dict[tuple[str, str], dict[int, list[Point]]]
"""By task and learner, each seed's curve."""


def read() -> Results:
    results: Results = defaultdict(dict)
    for row in csv.DictReader(FILE.read_text("utf-8").splitlines() if FILE.exists() else []):
        point = Point(int(row["steps"]), float(row["seconds"]), float(row["score"]))
        results[row["task"], row["learner"]].setdefault(int(row["seed"]), []).append(point)
    return results


def add(task: str, learner: str, seed: int, curve: list[Point]) -> None:
    with FileLock(FILE.with_suffix(".lock")), FILE.open("a", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        if not file.tell():
            writer.writerow(_COLUMNS)
        for steps, seconds, score in curve:
            writer.writerow([task, learner, seed, steps, f"{seconds:.1f}", f"{score:.4g}"])
