"""Prints a table for all the recipes, or for those that are named, and draws their curves."""

from pathlib import Path

from ..starting import start, start_ray
from . import report
from .runs import run_peer, run_recipe
from .tasks import TASKS

SEEDS = (0, 1, 2)
PICTURES = Path(__file__).parents[2] / "docs/images"

names = start("benchmarks.learning", __doc__, TASKS)
start_ray()
print(report.HEADER)
for task in map(TASKS.get, names):
    results = {task.model: [run_recipe(task, seed) for seed in SEEDS]}
    for peer in task.peers:
        results[peer.label] = [run_peer(task, peer, seed) for seed in SEEDS]
    print(report.rows(task, results), flush=True)
    report.draw(task, results, PICTURES / f"{task.name}.png")
