"""`zoo train`."""

import math
import os
import re
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from threading import Event

import ray
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from tqdm import tqdm

from .. import models
from ..curve import Curve
from ..errors import UsageError, mistakes_as_usage_errors
from ..recipes import apply_recipe
from ..settings import make_config

INTERRUPTED = 130


def run(arguments: Namespace) -> int:
    with mistakes_as_usage_errors():
        arguments.model = arguments.model and models.find_name(arguments.model)
        apply_recipe(arguments)
    config = make_config(arguments)
    out = _make_output_folder(arguments)
    curve = Curve(f"{arguments.model} on {arguments.env}, {arguments.algo}")
    with _ray_for(config):
        algorithm = config.build_algo()
        try:
            finished = _train(algorithm, arguments.steps, curve)
        finally:
            _save(algorithm, curve, out)
            algorithm.stop()
    return 0 if finished else INTERRUPTED


def _make_output_folder(arguments: Namespace) -> Path:
    label = re.sub(r"[^\w-]+", "-", f"{arguments.env}-{arguments.model}")
    out = arguments.out or Path("runs", f"{label}-{datetime.now():%Y%m%d-%H%M%S}")
    if (out / "checkpoint").exists():
        raise UsageError(f"{out} holds an earlier run's checkpoint. Give another --out.")
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot make the folder {out}: {error.strerror}.") from error
    return out


@contextmanager
def _ray_for(config: AlgorithmConfig) -> Iterator[None]:
    if "RAY_ADDRESS" in os.environ:
        ray.init()
    else:
        # With fewer CPUs than processes, Ray would wait for ever for the rest.
        processes = 1 + config.num_env_runners + config.num_learners
        cpus = max(os.cpu_count() or 1, processes + config.evaluation_num_env_runners)
        ray.init("local", num_cpus=cpus, include_dashboard=False, logging_level="warning")
    try:
        yield
    finally:
        ray.shutdown()


def _train(algorithm: Algorithm, steps: int, curve: Curve) -> bool:
    """Whether all the steps were taken."""
    with tqdm(total=steps, unit="step") as bar, _deferred_interrupt() as interrupted:
        while bar.n < steps and not interrupted.is_set():
            result = algorithm.train()
            taken = int(result.get("num_env_steps_sampled_lifetime", 0))
            mean_return = result.get("env_runners", {}).get("episode_return_mean", math.nan)
            if not math.isnan(mean_return):
                curve.add(taken, mean_return)
                bar.set_postfix_str(f"mean return {mean_return:.4g}", refresh=False)
            bar.update(min(taken, steps) - bar.n)
        return bar.n >= steps


@contextmanager
def _deferred_interrupt() -> Iterator[Event]:
    """The first Ctrl-C sets the event, so that no update is cut in half. The second stops now."""
    interrupted = Event()

    def defer(*_: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()
        os.write(2, b"\nStopping after this iteration. Press Ctrl-C again to stop now.\n")

    previous = signal.signal(signal.SIGINT, defer)
    try:
        yield interrupted
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        signal.signal(signal.SIGINT, previous)


def _save(algorithm: Algorithm, curve: Curve, out: Path) -> None:
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)  # Half a checkpoint is no use.
    try:
        print("Saving...", file=sys.stderr)
        curve.save(out)
        algorithm.save(str((out / "checkpoint").resolve()))
    finally:
        signal.signal(signal.SIGINT, previous)
    print(curve.summary())
    print(f"Checkpoint:     {out / 'checkpoint'}")
    print(f"Learning curve: {out / Curve.PICTURE}")
