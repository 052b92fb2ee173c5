"""The number of steps that a config was made for, and the schedules that run over them."""

import copy
import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

DEFAULT_STEPS = 100_000
_STEPS, _SCHEDULES = "_zoo_steps", "_zoo_schedules"


def whole_steps(steps: Any) -> int:
    """Return a number of steps as an int, since people write 1e5 too."""
    if isinstance(steps, bool) or not isinstance(steps, Real) or steps < 1 or steps % 1 != 0:
        raise ValueError(f"steps is a whole number from 1 up, not {steps!r}.")
    return int(float(steps))


def stretched(settings: Mapping[str, Any], planned: int, steps: int) -> dict[str, Any]:
    """Return the settings with their schedules moved from one budget to another."""
    return dict(settings) | {
        name: [[math.ceil(step * steps / planned), value] for step, value in schedule]
        for name, schedule in _schedules_in(settings).items()
    }


def record(config: AlgorithmConfig, steps: int, settings: Mapping[str, Any]) -> None:
    """Note the budget in the config for `zoo.train`, with the schedules that we set for it."""
    vars(config).update({_STEPS: steps, _SCHEDULES: copy.deepcopy(_schedules_in(settings))})


def fitted(config: AlgorithmConfig, steps: Any) -> tuple[AlgorithmConfig, int]:
    """Return a copy of the config and the steps to train, to which our schedules are stretched."""
    planned = vars(config).get(_STEPS)
    if steps is None and planned is None:
        raise TypeError("Give zoo.train its steps, since this config is not from zoo.make_config.")
    config, steps = config.copy(copy_frozen=False), whole_steps(planned if steps is None else steps)
    if planned is not None:
        ours = {key: x for key, x in vars(config)[_SCHEDULES].items() if vars(config)[key] == x}
        schedules = stretched(ours, planned, steps)
        vars(config).update(schedules)
        record(config, steps, schedules)
    return config, steps


def _schedules_in(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if isinstance(value, list)}
