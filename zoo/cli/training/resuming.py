"""Saves and restores what RLlib's checkpoint leaves out."""

import json
from pathlib import Path
from typing import Any

import torch
from ray.rllib.algorithms.algorithm import Algorithm

from ...rllib.common.versions import count_restored_steps_once
from ...rllib.policies.copies import on_learners, wait_for_learners
from .curve import TABLE, Curve
from .terminal import Terminal

_STATE = "zoo_state.json"
# A learner's attributes: a tensor for each module.
_COEFFICIENTS = {"curr_kl_coeffs_per_module": "KL coefficient", "curr_log_alpha": "temperature"}


def save(algorithm: Algorithm, steps: int, curve: Curve, folder: Path) -> None:
    wait_for_learners(algorithm)
    algorithm.save(str(folder.resolve()))
    state = {"steps": steps, "coefficients": _coefficients_of(algorithm)}
    (folder / _STATE).write_text(json.dumps(state))
    curve.write(folder / TABLE)


def progress_in(checkpoint: Path) -> tuple[int, Curve]:
    """The steps and the curve up to it. Release 0.1.0 kept only a curve, beside the checkpoint."""
    tables = [file for file in (checkpoint / TABLE, checkpoint.parent / TABLE) if file.exists()]
    curve = Curve.read(tables[0]) if tables else Curve()
    return _state(checkpoint).get("steps", max(curve.training, default=0)), curve


def restore(algorithm: Algorithm, checkpoint: Path, steps: int, terminal: Terminal) -> None:
    """The algorithm has read the checkpoint already."""
    if algorithm.learner_group is None:  # The old stack's policies store theirs.
        return
    count_restored_steps_once(algorithm)
    saved = _state(checkpoint).get("coefficients", {})
    on_learners(algorithm, lambda learner: _restore(learner, saved, steps))
    for name in _coefficients_of(algorithm).keys() - saved.keys():
        terminal.say(f"This checkpoint lacks the {_COEFFICIENTS[name]}, which starts anew.")
    if getattr(algorithm, "local_replay_buffer", None) is not None:
        _refill(algorithm, terminal)


def _state(checkpoint: Path) -> dict[str, Any]:
    file = checkpoint / _STATE
    return json.loads(file.read_bytes()) if file.exists() else {}


def _coefficients_of(algorithm: Algorithm) -> dict[str, Any]:
    if algorithm.learner_group is None:
        return {}
    return next(iter(algorithm.learner_group.foreach_learner(_coefficients))).get()


def _coefficients(learner: Any) -> dict[str, dict[str, Any]]:
    names = [name for name in _COEFFICIENTS if hasattr(learner, name)]
    keys = learner.module.keys()
    return {name: {key: getattr(learner, name)[key].tolist() for key in keys} for name in names}


@torch.no_grad()
def _restore(learner: Any, coefficients: dict[str, dict[str, Any]], steps: int) -> None:
    for name, by_module in coefficients.items():
        for key, value in by_module.items():
            getattr(learner, name)[key].copy_(torch.tensor(value))
    # RLlib moves a schedule only after an update, so the first would use its first value.
    if (entropy := getattr(learner, "entropy_coeff_schedulers_per_module", None)) is not None:
        for key in learner.module.keys():  # noqa: SIM118
            entropy[key].update(steps)


def _refill(algorithm: Algorithm, terminal: Terminal) -> None:
    """RLlib would learn at once from the first few steps."""
    buffer, config = algorithm.local_replay_buffer, algorithm.config
    wanted = min(config.num_steps_sampled_before_learning_starts, buffer.capacity)
    if buffer.get_num_timesteps() >= wanted:
        return
    terminal.say(f"The replay buffer is not saved. Filling it with {wanted:,} new steps first.")
    while buffer.get_added_timesteps() < wanted:
        for episodes in algorithm.env_runner_group.foreach_env_runner(
            lambda runner: runner.sample(), local_env_runner=not config.num_env_runners
        ):
            buffer.add(episodes)
