"""Prints the tables of all the tasks, or of those that are named, and draws recipes' curves."""

from pathlib import Path

from ..starting import start, start_ray
from . import report, structured
from .runs import run_peer, run_recipe
from .structured.runner import table
from .tasks import TASKS

PICTURES = Path(__file__).parents[2] / "docs/images"

names = start("benchmarks.learning", __doc__, TASKS | structured.TASKS)
start_ray()
if recipes := [TASKS[name] for name in names if name in TASKS]:
    print(report.HEADER)
for task in recipes:
    results = {task.model: [run_recipe(task, seed) for seed in task.seeds]}
    for peer in task.peers:
        results[peer.label] = [run_peer(task, peer, seed) for seed in task.seeds]
    print(report.rows(task, results), flush=True)
    report.draw(task, results, PICTURES / f"{task.name}.png")
for task in [structured.TASKS[name] for name in names if name in structured.TASKS]:
    print("", *table(task, seed=0), sep="\n", flush=True)
