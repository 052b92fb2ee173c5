"""The CSV files to which each run is added as it ends, and the manual's tables of them."""

import csv
import re
from pathlib import Path
from statistics import fmean
from typing import Any

from filelock import FileLock

PAGE = Path(__file__).parents[2] / "docs/results.md"


def rows_in(file: Path, **wanted: Any) -> list[dict[str, str]]:
    """Return the rows that have these values."""
    rows = csv.DictReader(file.read_text("utf-8").splitlines() if file.exists() else [])
    return [row for row in rows if all(row[key] == str(x) for key, x in wanted.items())]


def append(file: Path, rows: list[dict[str, Any]]) -> None:
    with FileLock(file.with_suffix(".lock")), file.open("a", newline="", encoding="utf-8") as out:
        writer = csv.DictWriter(out, rows[0], lineterminator="\n")
        if not out.tell():
            writer.writeheader()
        writer.writerows(rows)


def append_run(file: Path, run: dict[str, Any], minutes: float, score: float) -> None:
    append(file, [run | {"minutes": f"{minutes:.2f}", "score": f"{score:.4g}"}])


def minutes_and_score(runs: list[dict[str, str]]) -> tuple[str, str]:
    """Sum up rows from `append_run` for a table."""
    minutes, scores = ([float(run[key]) for run in runs] for key in ("minutes", "score"))
    return f"{fmean(minutes):.1f}", mean_and_range(scores)


def short(score: float) -> str:
    """Write a score as the manual's tables do."""
    digits = 0 if abs(score) >= 100 else 1 if abs(score) >= 10 else 2
    return f"{score:,.{digits}f}".replace("-", "−")


def mean_and_range(scores: list[float]) -> str:
    return f"{short(fmean(scores))} ({short(min(scores))} to {short(max(scores))})"


def publish(columns: list[str], rows: list[list[str]]) -> None:
    """Print a table, and put it in the place of the manual's table that has these columns."""
    lines = [f"| {' | '.join(x)} |" for x in [columns, ["---"] * len(columns), *rows]]
    print(table := "\n".join(lines), end="\n\n")
    earlier = rf"{re.escape(lines[0])}(\n\|.*)*"
    PAGE.write_text(re.sub(earlier, lambda _: table, PAGE.read_text("utf-8")), "utf-8")
