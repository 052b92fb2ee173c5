"""How the two benchmark commands start."""

import argparse
import logging
from collections.abc import Collection

import ray
import torch


def start(program: str, description: str | None, choices: Collection[str]) -> list[str]:
    """The names on the command line, or else all. It leaves torch one thread, and Ray quiet."""
    parser = argparse.ArgumentParser(prog=f"python -m {program}", description=description)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(choices))
    names = parser.parse_args().names or list(choices)
    if unknown := set(names) - set(choices):
        parser.error(f"choose from {', '.join(choices)}, not {', '.join(unknown)}")
    torch.set_num_threads(1)
    logging.getLogger("ray").setLevel(logging.ERROR)
    return names


def start_ray() -> None:
    """With room for the remote env runners of two algorithms, which take turns."""
    if not ray.is_initialized():
        quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
        ray.init("local", num_cpus=4, include_dashboard=False, **quiet)
