"""Starts a new run, or goes on with an earlier one."""

import json
import math
import signal
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from ..api.findings import findings_of
from ..rllib.policies.checkpoints import read_config
from ..rllib.policies.opening import open_policies
from ..rllib.policies.pickles import unpickle
from ..training import environments, importing, resuming
from ..training.folder import (
    BEST,
    CHECKPOINT,
    LOG,
    claimed,
    new_run,
    read_record,
    require_resumable,
    write_record,
)
from ..training.loop import SECONDS_BETWEEN_SAVES, Run, ray_for, title_of
from ..training.signals import Stop
from ..weights.folders import whole
from . import models
from .errors import UsageError, mistakes_as_usage_errors
from .parser import make_parser
from .settings import apply_recipe, make_config
from .sources import import_own_model, named_by_the_run
from .terminal import Terminal

_OF_RESUMING = {"run", "resume", "steps", "save_every", "trust"}


def start(arguments: Namespace, terminal: Terminal) -> Run:
    with mistakes_as_usage_errors():
        given_model = arguments.model and importing.absolute(arguments.model)
        arguments.model = arguments.model and models.find_name(arguments.model)
        apply_recipe(arguments)
        arguments.env = importing.absolute(arguments.env)
    config = make_config(arguments)
    record = {
        key: dict(value) if isinstance(value, list) else value
        for key, value in vars(arguments).items()
        if key not in ("run", "resume", "out", "trust")
    }
    record["env_config"] = environments.of_config(vars(config))[1]
    record["model"] = given_model or arguments.model
    with new_run(arguments.out, record) as folder:
        run = Run(folder, title_of(vars(arguments)), terminal, Stop(terminal))
        _train(run, terminal, config, config.build_algo, arguments)
    return run


def resume(arguments: Namespace, terminal: Terminal) -> Run:
    folder, defaults = arguments.resume, vars(make_parser().parse_args(["train"]))
    for key, value in vars(arguments).items():
        if key not in _OF_RESUMING and value != defaults[key]:
            flag = key.replace("_", "-")
            raise UsageError(
                f"--resume goes on with the run's own settings: drop --{flag}. To change them, "
                f"start a new run with --weights {folder}."
            )
    if not whole(folder / CHECKPOINT).is_dir():
        raise UsageError(f"There is no {folder / CHECKPOINT}. Give the folder of one run.")
    with claimed(folder):
        record, checkpoint = read_record(folder), whole(folder / CHECKPOINT).resolve()
        with mistakes_as_usage_errors():
            config = _stored_config(checkpoint)
            require_resumable(folder, keeps_best=bool(config.evaluation_interval))
            steps, curve = resuming.progress_in(checkpoint)
            best = _best_score(whole(folder / BEST))
        arguments.steps = arguments.steps or record.get("steps") or 0
        if arguments.steps <= steps:
            raise UsageError(f"{folder} has {steps:,} steps. Give a higher total as --steps.")
        arguments.save_every = arguments.save_every or record.get("save_every")
        write_record(
            folder, record | {key: vars(arguments)[key] for key in ("steps", "save_every")}
        )
        title = title_of(record) if "env" in record else folder.resolve().name
        run = Run(folder, title, terminal, Stop(terminal), steps, curve, steps, best)

        def restored() -> Algorithm:
            algorithm = Algorithm.from_checkpoint(str(checkpoint))
            resuming.restore(algorithm, checkpoint, steps, terminal)
            return algorithm

        terminal.say(f"Resuming {folder} from {steps:,} steps.")
        _train(run, terminal, config, restored, arguments)
    return run


def _stored_config(checkpoint: Path) -> AlgorithmConfig:
    """Return the run's config, or raise a short error for what RLlib's restore would fail on.

    That restore runs all the checkpoint's code, so to resume a run is to trust it.
    """
    import_own_model(checkpoint, None, trust=True)
    for saved in open_policies(checkpoint, trust=True).values():
        saved.as_module()
    _require_undamaged(checkpoint)
    stored = read_config(checkpoint, trust=True)
    name, settings = environments.of_config(stored)
    if name:
        with named_by_the_run():
            environments.make(name, settings).close()
    config = AlgorithmConfig()
    vars(config).update(stored)
    return config


def _require_undamaged(checkpoint: Path) -> None:
    """Name a damaged file among those that only a restore reads, as RLlib's error would not."""
    for name in ("state.pkl", "algorithm_state.pkl", "class_and_ctor_args.pkl"):
        for file in checkpoint.rglob(name):
            unpickle(file, trust=True)
    for name in ("rllib_checkpoint.json", "metadata.json"):
        for file in checkpoint.rglob(name):
            try:
                json.loads(file.read_bytes())
            except ValueError as error:
                raise UsageError(
                    f"{file} is damaged ({error}). Copy the checkpoint again, or start a new run "
                    f"with --weights {checkpoint}."
                ) from error


def _best_score(best: Path) -> float:
    """Return the best checkpoint's evaluation.

    After a crash, the run's own curve may end before it.
    """
    scores = resuming.progress_in(best)[1].evaluation.values() if best.is_dir() else []
    return max(scores, default=-math.inf)


def _train(
    run: Run,
    terminal: Terminal,
    config: AlgorithmConfig,
    build: Callable[[], Algorithm],
    arguments: Namespace,
) -> None:
    terminal.log_to(run.folder / LOG)
    terminal.say(f"Training into {run.folder}. RLlib's own messages go to {LOG} there.")
    with run.stop.listening(), suppress(KeyboardInterrupt), ray_for(config, run.stop):
        algorithm = build()
        try:
            run.train(algorithm, arguments.steps, arguments.save_every or SECONDS_BETWEEN_SAVES)
            run.findings = "" if run.stop.signal else findings_of(algorithm, run.steps)
        except KeyboardInterrupt:
            run.stop.signal = signal.SIGINT
        finally:
            algorithm.stop()
