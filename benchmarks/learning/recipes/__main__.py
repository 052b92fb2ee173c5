"""Runs whatever scores.csv lacks for these recipes, and prints the manual's table.

The policy of the best seed goes into the package. To train a recipe again, delete its rows first.
"""

import json
from pathlib import Path
from statistics import fmean

from zoo.trained import FOLDER, SCORES, trained_policies
from zoo.training.recipes import RECIPES

from ...starting import start, start_ray
from ..stored import append, markdown, rows_in, short
from .running import config_of, score, train

FILE = Path(__file__).with_name("scores.csv")
SEEDS = dict.fromkeys(RECIPES, range(3))
SEEDS |= dict.fromkeys(["cartpole-memory", "repeat-previous-hard"], range(5))
SEEDS |= dict.fromkeys(["pendulum", "pendulum-tuning"], range(1, 4))  # Seed 0 served for tuning.
COLUMNS = ["recipe", "model", "steps", "minutes", "random play", "return", "worst fall"]


def measure(name: str, seed: int) -> None:
    start_ray()
    outcome, env = train(config_of(name, seed)), RECIPES[name].env
    result = score(outcome.agent, env)
    if all(result.mean > float(row["score"]) for row in rows_in(FILE, recipe=name)):
        outcome.agent.save(FOLDER / f"{name}.safetensors")
        margin, random = result.interval[1] - result.mean, score("random", env).mean
        figures = {"score": result.mean, "margin": margin, "random": random}
        entry = {"env": env} | {key: round(x, 3) for key, x in figures.items()}
        scores = trained_policies() | {name: entry}
        SCORES.write_text(
            json.dumps({x: scores[x] for x in RECIPES if x in scores}, indent=2) + "\n"
        )
    figures = {"score": result.mean, "best": max(outcome.curve), "last": outcome.curve[-1]}
    run = {"recipe": name, "seed": seed, "minutes": f"{outcome.minutes:.2f}"}
    append(FILE, [run | {key: f"{x:.4g}" for key, x in figures.items()}])


def row_of(name: str) -> list[str]:
    recipe, random = RECIPES[name], trained_policies()[name]["random"]
    minutes, scores, best, last = (
        [float(row[column]) for row in rows_in(FILE, recipe=name)]
        for column in ("minutes", "score", "best", "last")
    )
    fall = max((x - y) / (x - random) if x > random else 0 for x, y in zip(best, last, strict=True))
    cells = [f"`{name}`", f"`{recipe.model}`", f"{recipe.steps:,}", f"{fmean(minutes):.1f}"]
    return [*cells, short(random), ", ".join(map(short, scores)), f"{fall:.0%}"]


names = start("benchmarks.learning.recipes", __doc__, [*RECIPES, "table"])
for name in [name for name in names if name != "table"]:
    for seed in SEEDS[name]:
        if not rows_in(FILE, recipe=name, seed=seed):
            measure(name, seed)
print(markdown(COLUMNS, [*map(row_of, RECIPES)]))
