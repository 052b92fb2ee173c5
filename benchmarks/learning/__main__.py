"""Prints the tables of all the tasks, or of those that are named, and draws their curves."""

from pathlib import Path

from ..starting import start, start_ray
from . import report, structured
from .runs import run_model, run_peer
from .structured.runner import table
from .tasks import TASKS

PICTURES = Path(__file__).parents[2] / "docs/images"

names = start("benchmarks.learning", __doc__, TASKS | structured.TASKS)
start_ray()
if compared := {name: TASKS[name] for name in names if name in TASKS}:
    print(report.HEADER)
for name, task in compared.items():
    results = {task.setup.model: [run_model(task, seed) for seed in task.seeds]}
    for peer in task.peers:
        results[peer.label] = [run_peer(task, peer, seed) for seed in task.seeds]
    print(report.rows(name, task, results), flush=True)
    report.draw(task, results, PICTURES / f"{name}.png")
for task in [structured.TASKS[name] for name in names if name in structured.TASKS]:
    print("", *table(task, seed=0), sep="\n", flush=True)
