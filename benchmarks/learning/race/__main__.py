"""Runs whatever scores.csv lacks for these algorithms or learners, and writes the manual's table.

To measure a learner again, delete its rows first.
"""

import time
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import stable_baselines3 as sb3

import zoo

from ...starting import start, start_ray
from ..recipes.running import score, train
from ..stored import append_run, minutes_and_score, publish, rows_in

SCORES = Path(__file__).with_name("scores.csv")


class Race(NamedTuple):
    env: str
    our_steps: int
    """No more than fit into the peer's time."""
    steps: int
    tuned: dict[str, Any]
    """RL Zoo's settings for Stable-Baselines3. The steps are its too."""


RACES = {
    "DQN": Race(
        "LunarLander-v3",
        170_000,
        100_000,
        {"learning_rate": 6.3e-4, "batch_size": 128, "buffer_size": 50_000, "learning_starts": 0}
        | {"target_update_interval": 250, "train_freq": 4, "gradient_steps": -1}
        | {"exploration_fraction": 0.12, "exploration_final_eps": 0.1}
        | {"policy_kwargs": {"net_arch": [256, 256]}},
    ),
    "SAC": Race("Pendulum-v1", 20_000, 20_000, {"learning_rate": 1e-3}),
}


def ours(algo: str, race: Race, seed: int) -> tuple[Any, float]:
    start_ray()
    config = zoo.make_config(race.env, algo=algo, steps=race.our_steps)
    return train(config.debugging(seed=seed))


def theirs(algo: str, race: Race, seed: int) -> tuple[Any, float]:
    started = time.process_time()
    model = getattr(sb3, algo)("MlpPolicy", race.env, seed=seed, **race.tuned).learn(race.steps)
    return lambda x: model.predict(x, deterministic=True)[0], (time.process_time() - started) / 60


def figures(algo: str, learner: str, steps: int) -> list[str]:
    if not (runs := rows_in(SCORES, algo=algo, learner=learner)):
        return ["not run", "", ""]
    minutes, mean = minutes_and_score(runs)
    return [mean, f"{steps:,}", minutes]


LEARNERS = {"zoo": ours, "sb3": theirs}

names = start("benchmarks.learning.race", __doc__, [*RACES, *LEARNERS, "table"])
algos, learners = ([x for x in kind if x in names] or [*kind] for kind in (RACES, LEARNERS))
for seed, algo, learner in product(range(2), algos, learners) if names != ["table"] else []:
    if not rows_in(SCORES, **(run := {"algo": algo, "learner": learner, "seed": seed})):
        player, minutes = LEARNERS[learner](algo, RACES[algo], seed)
        append_run(SCORES, run, minutes, score(player, RACES[algo].env).mean)
publish(
    ["algorithm", "environment", "zoo", "steps", "minutes", "SB3", "steps", "minutes"],
    [
        [algo, f"`{x.env}`", *figures(algo, "zoo", x.our_steps), *figures(algo, "sb3", x.steps)]
        for algo, x in RACES.items()
    ],
)
