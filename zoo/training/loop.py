"""Trains, shows the progress, and saves."""

import math
import os
import time
from collections.abc import Callable, Iterator, Set
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import ray
import tree
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from tensorboardX import SummaryWriter

from ..weights.folders import replacing
from . import importing, resuming
from .curve import PICTURE, TABLE, Curve
from .folder import BEST, CHECKPOINT
from .progress import Console
from .signals import Stop

SECONDS_BETWEEN_SAVES = 180


def title_of(record: dict[str, Any]) -> str:
    """Return the heading for a run's curve, from what its run.json holds."""
    return f"{Path(record['model']).name} on {Path(record['env']).name}, {record['algo']}"


@contextmanager
def ray_for(config: AlgorithmConfig, stop: Stop) -> Iterator[None]:
    """Run a Ray of our own, unless the user has started one."""
    if ray.is_initialized():
        yield
        return
    # Workers find the working folder by themselves, but not that of a model's file.
    path = [*filter(None, [os.environ.get("PYTHONPATH")]), *sorted(importing.folders)]
    is_needed = importing.folders - {str(Path.cwd())}
    runtime_env = {"env_vars": {"PYTHONPATH": os.pathsep.join(path)}} if is_needed else None
    with stop.starting_ray():
        if "RAY_ADDRESS" in os.environ:
            ray.init(runtime_env=runtime_env)
        else:
            # With fewer CPUs than processes, Ray would wait for ever for the rest.
            processes = 1 + config.num_env_runners + config.num_learners
            cpus = max(os.cpu_count() or 1, processes + config.evaluation_num_env_runners)
            ray.init(
                "local",
                num_cpus=cpus,
                include_dashboard=False,
                logging_level="warning",
                runtime_env=runtime_env,
            )
    try:
        yield
    finally:
        ray.shutdown()


@dataclass
class Run:
    folder: Path
    title: str
    console: Console
    stop: Stop
    steps: int = 0
    curve: Curve = field(default_factory=Curve)
    saved_steps: int | None = None
    best: float = -math.inf
    unbounded: Set[Any] = frozenset()
    """The names of the tensors that were not finite at the start, such as a constant of -inf."""
    findings: str = ""
    """What `zoo.diagnose` found at the end, for the command to show last."""

    def train(self, algorithm: Algorithm, total: int, seconds_between_saves: float) -> None:
        """Train to that many steps, and save a checkpoint however the training ends."""
        self.unbounded = _not_finite_in(algorithm)
        try:
            self._iterate(algorithm, total, seconds_between_saves)
        finally:
            if self.steps and self.steps != self.saved_steps:
                self.console.say("Saving...")
                self._save(algorithm)

    def _iterate(self, algorithm: Algorithm, total: int, seconds_between_saves: float) -> None:
        # After a crash, TensorBoard then forgets the steps that came after the checkpoint.
        purged = self.steps + 1 if self.steps else None
        events = SummaryWriter(
            str(self.folder), purge_step=purged, filename_suffix=f".{self.steps}"
        )
        last_save = time.monotonic()
        with closing(events), self._progress(total) as show:
            while self.steps < total and not self.stop.signal:
                result = _train_once(algorithm)
                self.steps = int(result.get("num_env_steps_sampled_lifetime", self.steps))
                self._note(result, events)
                score = self.curve.evaluation.get(self.steps, self.best)
                if score > self.best and self._write(algorithm, BEST):
                    self.best = score
                if time.monotonic() - last_save >= seconds_between_saves:
                    self._save(algorithm)
                    last_save = time.monotonic()
                show()

    def _note(self, result: dict[str, Any], events: SummaryWriter) -> None:
        if not math.isnan(mean := _mean_return(result)):
            self.curve.add(self.steps, mean, int(result["env_runners"].get("num_episodes", 0)))
        evaluation = result.get("evaluation", {}) if _evaluated(result) else {}
        if not math.isnan(mean := _mean_return(evaluation)):
            self.curve.evaluation[self.steps] = mean
        for name, value in _numbers(result):
            events.add_scalar(f"ray/tune/{name}", value, self.steps)  # Under Tune's own tags.
        events.flush()

    @contextmanager
    def _progress(self, total: int) -> Iterator[Callable[[], None]]:
        """Show the progress as a bar on a terminal, and else as a line for each iteration."""
        bar = self.console.bar(total=total, initial=min(self.steps, total), unit="step")
        is_live, curve = not bar.disable, self.curve

        def show() -> None:
            curves = {"mean return": curve.training, "evaluation": curve.evaluation}
            scores = [f"{name} {x[max(x)]:.4g}" for name, x in curves.items() if x]
            if is_live:
                bar.set_postfix_str(", ".join(scores), refresh=False)
                bar.update(min(self.steps, total) - bar.n)
            else:
                self.console.say(", ".join([f"{min(self.steps, total)}/{total} steps", *scores]))

        with bar:
            yield show

    def _save(self, algorithm: Algorithm) -> None:
        """Save the checkpoint, and then the curve, whose failure cannot cost the checkpoint."""
        if self._write(algorithm, CHECKPOINT):
            self.saved_steps = self.steps
        with self._attempt(TABLE):
            self.curve.write(self.folder / TABLE)
        with self._attempt(PICTURE):
            self.curve.draw(self.folder / PICTURE, self.title)

    def _write(self, algorithm: Algorithm, name: str) -> bool:
        with self._attempt(name):
            if _not_finite_in(algorithm) - self.unbounded:
                raise ValueError("its weights are no longer finite")
            with replacing(self.folder / name) as folder:
                resuming.save(algorithm, self.steps, self.curve, folder)
            return True
        return False

    @contextmanager
    def _attempt(self, name: str) -> Iterator[None]:
        """Report a failed save, so that it neither ends the run nor hides the error that did."""
        try:
            with self.stop.uninterrupted():
                yield
        except Exception as error:
            self.console.say(f"Could not write {self.folder / name}: {error}")


def _train_once(algorithm: Algorithm) -> dict[str, Any]:
    try:
        return algorithm.train()
    except RuntimeError as error:
        if error.args or not error.__cause__:
            raise
        raise error.__cause__ from None  # RLlib hides an environment's error behind an empty one.


def _not_finite_in(algorithm: Algorithm) -> set[Any]:
    weights = tree.flatten_with_path(algorithm.get_weights())
    return {path for path, array in weights if not np.isfinite(array).all()}


def _mean_return(metrics: dict[str, Any]) -> float:
    return float(metrics.get("env_runners", {}).get("episode_return_mean", math.nan))


def _evaluated(result: dict[str, Any]) -> bool:
    """Return whether this iteration evaluated.

    In the others, RLlib may repeat the last evaluation.
    """
    interval = result["config"]["evaluation_interval"]
    return bool(interval) and result["training_iteration"] % interval == 0


def _numbers(metrics: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for key, value in metrics.items():
        if isinstance(value, dict) and key != "config":
            yield from _numbers(value, f"{prefix}{key}/")
        elif isinstance(value, Real) and math.isfinite(value):
            yield f"{prefix}{key}", float(value)
