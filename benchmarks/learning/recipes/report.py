"""Makes the manual's table of recipes from the stored scores and the published figures."""

from pathlib import Path

from zoo.trained import trained_policies
from zoo.training.recipes import RECIPES

from ..stored import minutes_and_score, publish, rows_in, short
from .rivals import RIVALS

SCORES = Path(__file__).with_name("scores.csv")
PUBLISHED = Path(__file__).with_name("published.csv")
COLUMNS = ["`zoo train --recipe`", "model", "environment", "steps", "minutes", "random play"]
COLUMNS += ["return", "published"]


def write_table() -> None:
    rows = []
    for name, recipe in RECIPES.items():
        minutes, score = _figures(name)
        model = f"`{recipe.model}`" + ("" if recipe.algo == "PPO" else f", {recipe.algo}")
        cells = [f"`{name}`", model, f"`{recipe.env}`", f"{recipe.steps:,}", minutes]
        published = (
            f"{row['figure']} ([{row['source']}]({row['url']}))"
            for row in rows_in(PUBLISHED, recipe=name)
        )
        rows.append(
            [*cells, short(trained_policies()[name]["random"]), score, "; ".join(published)]
        )
        for key, rival in RIVALS.items():
            if rival.recipe == name:
                minutes, score = _figures(key)
                rows.append(["", rival.label, "", "", minutes, "", score, ""])
    publish(COLUMNS, rows)


def _figures(name: str) -> tuple[str, str]:
    runs = rows_in(SCORES, recipe=name)
    if name in RIVALS and RIVALS[name].rule:
        return "", short(float(runs[0]["score"]))
    return minutes_and_score(runs)
