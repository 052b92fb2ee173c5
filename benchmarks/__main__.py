"""Prints a table of all the benchmarks, or of those that are named."""

import os

from . import acting, images, importing, scaling, training
from .starting import start, start_ray

BENCHMARKS = {
    "importing": importing.run,
    "acting": acting.run,
    "images": images.run,
    "scaling": scaling.run,
    "updates": training.updates,
    "checks": training.checks,
    "loops": training.loops,
}

names = start("benchmarks", __doc__, BENCHMARKS)
os.environ["KINETO_LOG_LEVEL"] = "6"  # The profiler logs each start and stop.
print("| work | against | median ratio | range |\n|---|---|---|---|")
for name in names:
    if name in ("updates", "checks", "loops"):
        start_ray()
    for ratio in BENCHMARKS[name]():
        print(ratio, flush=True)
