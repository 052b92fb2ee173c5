"""Prints a table of all the benchmarks, or of those that are named."""

import os

from . import (
    acting,
    fast_paths,
    images,
    importing,
    loops,
    many_parts,
    off_policy,
    scaling,
    training,
)
from .starting import start, start_ray

BENCHMARKS = {
    "importing": importing.run,
    "acting": acting.run,
    "act": acting.agent,
    "many-parts": many_parts.run,
    "images": images.run,
    "scaling": scaling.run,
}
WITH_RAY = {
    "updates": training.updates,
    "checks": training.checks,
    "fast-paths": fast_paths.run,
    "masked": loops.masked,
    "lstm": loops.lstm,
    "agents": loops.agents,
    "remote": loops.remote,
    "off-policy": off_policy.run,
}
BENCHMARKS |= WITH_RAY

names = start("benchmarks", __doc__, BENCHMARKS)
os.environ["KINETO_LOG_LEVEL"] = "6"  # The profiler logs each start and stop.
print("| work | against | median ratio | range |\n|---|---|---|---|")
for name in names:
    if name in WITH_RAY:
        start_ray()
    for ratio in BENCHMARKS[name]():
        print(ratio, flush=True)
