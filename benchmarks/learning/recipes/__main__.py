"""Runs whatever scores.csv lacks for these recipes and rivals, and writes the manual's table.

The policy of the best seed goes into the package. To train a recipe again, delete its rows first.
"""

import json
from typing import Any

from zoo.trained import FOLDER, SCORES, trained_policies
from zoo.training.recipes import RECIPES

from ...starting import start, start_ray
from ..stored import append_run, rows_in
from . import report
from .rivals import RIVALS
from .running import config_of, score, train

SEEDS = dict.fromkeys(RECIPES | RIVALS, range(3))
SEEDS |= {name: range(1) for name, rival in RIVALS.items() if rival.rule}
SEEDS |= dict.fromkeys(["cartpole-memory", "repeat-previous-hard"], range(5))
# On these, the lower seeds served for tuning.
SEEDS |= dict.fromkeys(["pendulum", "pendulum-tuning", "tours", "intersection"], range(1, 4))
SEEDS["lunar-lander"] = range(3, 6)


def measure_recipe(name: str, seed: int) -> tuple[float, float]:
    """Return the minutes of a run, and its score."""
    outcome = train(config_of(name, seed))
    result = score(outcome.agent, RECIPES[name].env)
    if all(result.mean > float(row["score"]) for row in rows_in(report.SCORES, recipe=name)):
        put_into_package(name, outcome.agent, result)
    return outcome.minutes, result.mean


def measure_rival(name: str, seed: int) -> tuple[float, float]:
    recipe, _, changes, rule = RIVALS[name]
    player, minutes = (rule, 0.0) if rule else train(config_of(recipe, seed, **changes))
    return minutes, score(player, changes.get("env", RECIPES[recipe].env)).mean


def put_into_package(name: str, agent: Any, result: Any) -> None:
    agent.save(FOLDER / f"{name}.safetensors")
    env, margin = RECIPES[name].env, result.interval[1] - result.mean
    figures = {"score": result.mean, "margin": margin, "random": score("random", env).mean}
    entry = {"env": env} | {key: round(x, 3) for key, x in figures.items()}
    scores = trained_policies() | {name: entry}
    SCORES.write_text(json.dumps({x: scores[x] for x in RECIPES if x in scores}, indent=2) + "\n")


names = start("benchmarks.learning.recipes", __doc__, [*SEEDS, "table"])
for name in [name for name in names if name != "table"]:
    for seed in SEEDS[name]:
        if not rows_in(report.SCORES, recipe=name, seed=seed):
            start_ray()
            minutes, mean = (measure_recipe if name in RECIPES else measure_rival)(name, seed)
            append_run(report.SCORES, {"recipe": name, "seed": seed}, minutes, mean)
report.write_table()
