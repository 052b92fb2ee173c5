"""A CSV file to which each run is added as it ends."""

import csv
from pathlib import Path
from typing import Any

from filelock import FileLock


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


def short(score: float) -> str:
    """Write a score as the manual's tables do."""
    digits = 0 if abs(score) >= 100 else 1 if abs(score) >= 1.5 else 2
    return f"{score:.{digits}f}".replace("-", "−")


def markdown(columns: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(x)} |" for x in [columns, ["---"] * len(columns), *rows])
