"""A task's curves, as rows of a table and as a picture."""

from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from .runs import Curve, Run, Task

HEADER = (
    "| recipe | goal | model | score before training | steps to the goal | final score |\n"
    "|---|---|---|---|---|---|"
)


Results = dict[str, list[Run]]
"""A run for each seed, by label: the recipe's first, and then its peers'."""


def rows(task: Task, results: Results) -> str:
    _, first_peer, *_ = results.values()
    goals = [_final(run.curve) if task.goal is None else task.goal for run in first_peer]
    shown = ", ".join(dict.fromkeys(map(_short, goals)))
    lines = []
    for label, runs in results.items():
        before = ", ".join(_short(run.before) for run in runs)
        steps = ", ".join(map(_steps_to, runs, goals))
        finals = ", ".join(_short(_final(run.curve)) for run in runs)
        lines.append(f"| `{task.name}` | {shown} | {label} | {before} | {steps} | {finals} |")
    return "\n".join(lines)


def draw(task: Task, results: Results, file: Path) -> None:
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    axes = figure.subplots()
    colours = [*["tab:blue", "tab:orange"][: len(results) - 1], "darkgray"]
    for (label, runs), colour in reversed(list(zip(results.items(), colours, strict=True))):
        curves = [run.curve for run in runs]
        lines = [axes.plot(list(c), list(c.values()), color=colour)[0] for c in curves]
        lines[0].set_label(f"{label}, {len(curves)} seeds")
    if task.goal is not None:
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


def _steps_to(run: Run, goal: float) -> str:
    if run.before >= goal:
        return "0"
    reached = [steps for steps, score in run.curve.items() if score >= goal]
    return f"{min(reached) / 1000:.0f}k" if reached else "never"
