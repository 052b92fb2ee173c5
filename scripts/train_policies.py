"""Trains the policies that come with the package: `make policies`, or `ONLY="taxi pendulum"`."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from zoo.trained import FOLDER, SCORES, trained_policies
from zoo.training.recipes import RECIPES

ZOO = Path(sys.executable).with_name("zoo")
TOO_LARGE = {"pendulum-sac", "door-key"}
EPISODES = 100


def run(*arguments: object) -> str:
    command = [str(word) for word in (ZOO, *arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def train(name: str) -> None:
    recipe, file = RECIPES[name], FOLDER / f"{name}.safetensors"
    source = ["--weights", FOLDER / f"{recipe.starts_from}.safetensors"] * bool(recipe.starts_from)
    with tempfile.TemporaryDirectory() as folder:
        run("train", "--recipe", name, "--seed", 0, "--out", folder, *source)
        run("export", Path(folder, "checkpoint"), "--out", file, "--force")
    found = json.loads(run("eval", file, "--env", recipe.env, "--episodes", EPISODES, "--json"))
    numbers = found["mean"], found["interval"][1] - found["mean"], found["random"]["mean"]
    score = dict(zip(("score", "margin", "random"), (round(x, 3) for x in numbers), strict=True))
    scores = trained_policies() | {name: {"env": recipe.env, **score}}
    SCORES.write_text(json.dumps({x: scores[x] for x in RECIPES if x in scores}, indent=2) + "\n")


if __name__ == "__main__":
    for name in sys.argv[1:] or [name for name in RECIPES if name not in TOO_LARGE]:
        train(name)
