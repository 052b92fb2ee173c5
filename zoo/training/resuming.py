"""Saves a run with its steps and its curve, and takes it up again."""

import json
from pathlib import Path
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm

from ..rllib.common.made_classes import with_mixin
from ..rllib.common.versions import count_restored_steps_once
from ..rllib.default_stack.learner_state import COMPONENT, SavesWholeState
from ..rllib.policies.copies import wait_for_learners
from .curve import TABLE, Curve
from .progress import Console

_STATE = "zoo_state.json"
# A run of 0.1.0 stored neither.
_COEFFICIENTS = {"curr_kl_coeffs_per_module": "KL coefficient", "curr_log_alpha": "temperature"}


def save(algorithm: Algorithm, steps: int, curve: Curve, folder: Path) -> None:
    wait_for_learners(algorithm)
    algorithm.save(str(folder.resolve()))
    (folder / _STATE).write_text(json.dumps({"steps": steps}))
    curve.write(folder / TABLE)


def progress_in(checkpoint: Path) -> tuple[int, Curve]:
    """Return a checkpoint's step count and curve. Release 0.1.0 kept only a curve, beside it."""
    tables = [file for file in (checkpoint / TABLE, checkpoint.parent / TABLE) if file.exists()]
    curve = Curve.read(tables[0]) if tables else Curve()
    return _state(checkpoint).get("steps", max(curve.training, default=0)), curve


def restore(algorithm: Algorithm, checkpoint: Path, steps: int, console: Console) -> None:
    """Restore what RLlib's own restore, which has run already, leaves out."""
    if algorithm.learner_group is None:  # The old stack's policies store theirs.
        return
    count_restored_steps_once(algorithm)
    state = _state(checkpoint)
    if "coefficients" in state or not state:
        _restore_earlier_release(algorithm, state, steps, console)
    if getattr(algorithm, "local_replay_buffer", None) is not None:
        _refill(algorithm, console)


def _state(checkpoint: Path) -> dict[str, Any]:
    file = checkpoint / _STATE
    if not file.exists():
        return {}
    try:
        state = json.loads(file.read_bytes())
    except ValueError as error:
        raise _damaged(file, str(error)) from error
    if not (isinstance(state, dict) and isinstance(state.get("steps"), int)):
        raise _damaged(file, "it has no count of steps")
    return state


def _damaged(file: Path, reason: str) -> ValueError:
    return ValueError(
        f"{file} is damaged or was cut short ({reason}). Copy it again, or delete it: the run "
        f"then takes its count of steps from {TABLE}."
    )


def _restore_earlier_release(
    algorithm: Algorithm, state: dict[str, Any], steps: int, console: Console
) -> None:
    """Give the learners what 0.2.0 kept in its own file, and have them save it from now on."""
    modules: dict[str, dict[str, Any]] = {}
    for name, by_module in state.get("coefficients", {}).items():
        for module_id, value in by_module.items():
            modules.setdefault(module_id, {})[name] = value

    def upgrade(learner: Any) -> list[str]:
        """Return the coefficients that start anew."""
        learner.__class__ = with_mixin(type(learner), SavesWholeState)
        if learner.get_state(COMPONENT)[COMPONENT]["timestep"]:  # The checkpoint had it all.
            return []
        learner.set_state({COMPONENT: {"timestep": steps, "modules": modules}})
        return [name for name in _COEFFICIENTS if hasattr(learner, name) and not modules]

    lacking = [result.get() for result in algorithm.learner_group.foreach_learner(upgrade)]
    for name in lacking[0]:
        console.say(f"This checkpoint lacks the {_COEFFICIENTS[name]}, which starts anew.")
    config = algorithm.config
    vars(config)["_learner_class"] = with_mixin(config.learner_class, SavesWholeState)


def _refill(algorithm: Algorithm, console: Console) -> None:
    """Fill the replay buffer, since RLlib would otherwise learn from the first few steps."""
    buffer, config = algorithm.local_replay_buffer, algorithm.config
    wanted = min(config.num_steps_sampled_before_learning_starts, buffer.capacity)
    if buffer.get_num_timesteps() >= wanted:
        return
    console.say(f"The replay buffer is not saved. Filling it with {wanted:,} new steps first.")
    while buffer.get_added_timesteps() < wanted:
        for episodes in algorithm.env_runner_group.foreach_env_runner(
            lambda runner: runner.sample(), local_env_runner=not config.num_env_runners
        ):
            buffer.add(episodes)
