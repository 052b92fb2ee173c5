"""Prints a table of all the benchmarks, or of those that are named."""

import argparse
import logging
import os

import ray
import torch

from . import acting, images, scaling, training

BENCHMARKS = {
    "acting": acting.run,
    "images": images.run,
    "scaling": scaling.run,
    "updates": training.updates,
    "loops": training.loops,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
names = parser.parse_args().names or list(BENCHMARKS)
if unknown := set(names) - set(BENCHMARKS):
    parser.error(f"choose from {', '.join(BENCHMARKS)}, not {', '.join(unknown)}")

torch.set_num_threads(1)
os.environ["KINETO_LOG_LEVEL"] = "6"  # The profiler logs each start and stop.
logging.getLogger("ray").setLevel(logging.ERROR)
print("| work | against | median ratio | range |\n|---|---|---|---|")
for name in names:
    if name in ("updates", "loops") and not ray.is_initialized():
        ray.init("local", num_cpus=1, include_dashboard=False, logging_level=logging.ERROR)
    for ratio in BENCHMARKS[name]():
        print(ratio, flush=True)
