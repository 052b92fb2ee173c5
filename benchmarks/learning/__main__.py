"""Prints a table for all the recipes, or for those that are named, and draws their curves."""

from pathlib import Path

from zoo.cli.recipes import RECIPES

from ..starting import start, start_ray
from . import report
from .runs import Peer, Task, run_peer, run_recipe

SEEDS = (0, 1, 2)
PICTURES = Path(__file__).parents[2] / "docs/images"

_LSTM = {"use_lstm": True, "vf_share_layers": False}
# RLlib has no filters for this size. These halve it three times, as the ResNet does.
_CNN = {"conv_filters": [[16, 4, 2], [32, 4, 2], [32, 4, 2]], "head_fcnet_hiddens": [256]}
_COSTLY = ["--env", "zoo.tasks:CostlyPendulum-v0", "--steps", "90000"]
TASKS = {
    task.recipe: task
    for task in [
        Task("cartpole-memory", "CartPole without velocities", 450, 20, stock_model=_LSTM),
        Task("repeat-previous", "POPGym RepeatPreviousEasy", 0.9, 32, stock_model=_LSTM),
        Task(
            "lava-gap",
            "MiniGrid LavaGapS5, from pixels",
            0.9,
            counts_successes=True,
            stock_model=_CNN | {"vf_share_layers": True},
        ),
        Task("taxi", "Taxi", 0, 50, peers=[Peer("stock, no mask", ["--env", "Taxi-v3"])]),
        Task(
            "pendulum-tuning",
            "Pendulum with costly torque: frozen, or from scratch",
            None,
            24,
            peers=[
                Peer("zoo_fc from scratch", _COSTLY, is_stock=False),
                Peer("stock from scratch", _COSTLY),
            ],
        ),
    ]
}

names = start("benchmarks.learning", __doc__, TASKS)
start_ray()
print(report.HEADER)
for task in map(TASKS.get, names):
    results = {RECIPES[task.recipe].model: [run_recipe(task, seed) for seed in SEEDS]}
    for peer in task.peers:
        results[peer.label] = [run_peer(task, peer, seed) for seed in SEEDS]
    print(report.rows(task, results), flush=True)
    report.draw(task, results, PICTURES / f"{task.recipe}.png")
