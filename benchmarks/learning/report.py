"""A task's curves, as rows of a table and as a picture."""

from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from .runs import Curve, Run, Task

HEADER = (
    "| task | goal | model | untrained | steps to the goal | lowest after it | final score |\n"
    "|---|---|---|---|---|---|---|"
)
_COLOURS = ["tab:blue", "tab:orange", "tab:green"]


Results = dict[str, list[Run]]
"""A run for each seed, by label: the task's own model first, and then its peers'."""


def rows(name: str, task: Task, results: Results) -> str:
    lines = []
    for label, runs in results.items():
        columns = zip(*(_figures(run, task.goal) for run in runs), strict=True)
        cells = [f"`{name}`", _short(task.goal)] if not lines else ["", ""]
        lines.append("| " + " | ".join([*cells, label, *map(", ".join, columns)]) + " |")
    return "\n".join(lines)


def draw(task: Task, results: Results, file: Path) -> None:
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    axes = figure.subplots()
    colours = [*_COLOURS[: len(results) - 1], "darkgray"]
    for (label, runs), colour in reversed(list(zip(results.items(), colours, strict=True))):
        curves = [run.curve for run in runs]
        lines = [axes.plot(list(c), list(c.values()), color=colour)[0] for c in curves]
        lines[0].set_label(f"{label}, {len(curves)} seeds")
    axes.axhline(task.goal, color="black", linestyle=":", linewidth=1, label="goal")
    score = "success rate" if task.counts_successes else "mean return"
    axes.set(title=task.title, xlabel="environment steps", xlim=(0, None))
    axes.set_ylabel(f"{score}, last {task.episodes} episodes")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(file, dpi=110)


def _short(score: float) -> str:
    return f"{score:.3g}" if abs(score) < 100 else f"{score:.0f}"


def _final(curve: Curve) -> float:
    """The mean over the last tenth of the run."""
    return fmean(score for steps, score in curve.items() if steps >= 0.9 * max(curve))


def _figures(run: Run, goal: float) -> list[str]:
    """A dash stands for a run that never reached the goal."""
    scores = {0: run.before} | run.curve
    reached = min((steps for steps, score in scores.items() if score >= goal), default=None)
    since = ["-", "-"]
    if reached is not None:
        lowest = min(score for steps, score in scores.items() if steps >= reached)
        since = [f"{reached / 1000:.3g}k", _short(lowest)]
    return [_short(run.before), *since, _short(_final(run.curve))]
