"""`zoo.train`."""

import os
from pathlib import Path
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from ..core.side_effects import errors_only
from ..rllib.config.configured import model_names
from ..training import budget, environments
from ..training.folder import new_run
from ..training.loop import SECONDS_BETWEEN_SAVES, Run, ray_for, title_of
from ..training.progress import Console
from ..training.signals import Stop
from .findings import findings_of
from .load import load


def train(
    config: AlgorithmConfig, steps: int | None = None, *, out: str | os.PathLike[str] | None = None
) -> Any:
    """Train with a progress bar, save the run into a folder, and return the trained agent.

    The run is saved every three minutes, and however it ends, by an interrupt or an error too.
    Ray is started and stopped for it, unless it is running already.

    Args:
        config: An RLlib config, such as one from `zoo.make_config`. It stays as it is.
        steps: Environment steps, rounded up to whole iterations. By default, `zoo.make_config`'s.
        out: The folder for the checkpoint and the learning curve. By default it is a new one
            under "runs". One that holds an earlier run is refused.

    Returns:
        An agent, as from `zoo.load`. For several policies, a dict of agents by policy ID.
    """
    if not isinstance(config, AlgorithmConfig):
        raise TypeError(
            f"zoo.train takes a config, not {config!r:.80}. Write zoo.train(zoo.make_config(env))."
        )
    if config.is_offline:
        raise ValueError(
            "zoo.train counts an environment's steps, and this config learns from recorded data. "
            "Call train() on config.build_algo()."
        )
    config, steps = budget.fitted(config, steps)
    with errors_only("ray"):  # It logs deprecations that no user has caused.
        config.validate()
    env, env_config = environments.given_to(vars(config))
    record = {
        "env": env if isinstance(env, str) else getattr(env, "__name__", "env"),
        "env_config": env_config,
        "model": "-".join(model_names(config)) or "rllib",
        "algo": config.algo_class.__name__,
        "steps": steps,
        "seed": config.seed,
    }
    console = Console()
    with new_run(None if out is None else Path(out).expanduser(), record, "out=") as folder:
        console.say(f"Training into {folder}.")
        run = Run(folder, title_of(record), console, Stop(console))
        with ray_for(config, run.stop):
            with errors_only("ray"):
                algorithm = config.build_algo()
            try:
                run.train(algorithm, steps, SECONDS_BETWEEN_SAVES)
                if findings := findings_of(algorithm, run.steps):
                    console.say(findings)
                agents = {key: load(algorithm, key) for key in sorted(config.policies)}
            finally:
                algorithm.stop()
    return agents if len(agents) > 1 else agents.popitem()[1]
