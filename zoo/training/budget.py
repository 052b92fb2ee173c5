"""The number of steps that a config was made for."""

from numbers import Real
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from ..rllib.common.algorithms import algorithm_of
from .defaults import schedules_for

DEFAULT_STEPS = 100_000
_STEPS = "_zoo_steps"


def whole_steps(steps: Any) -> int:
    """Return a number of steps as an int, since people write 1e5 too."""
    if isinstance(steps, bool) or not isinstance(steps, Real) or steps < 1 or steps % 1 != 0:
        raise ValueError(f"steps is a whole number from 1 up, not {steps!r}.")
    return int(float(steps))


def record(config: AlgorithmConfig, steps: int) -> None:
    """Note the budget in the config, for `zoo.train`."""
    vars(config)[_STEPS] = steps


def fitted(config: AlgorithmConfig, steps: Any) -> tuple[AlgorithmConfig, int]:
    """Return a copy of the config and the steps to train, to which our schedules are stretched."""
    planned = vars(config).get(_STEPS)
    if steps is None and planned is None:
        raise TypeError("Give zoo.train its steps, since this config is not from zoo.make_config.")
    config, steps = config.copy(copy_frozen=False), whole_steps(planned if steps is None else steps)
    if planned is not None:
        before, after = (schedules_for(algorithm_of(config), n) for n in (planned, steps))
        vars(config).update({key: after[key] for key in after if vars(config)[key] == before[key]})
        record(config, steps)
    return config, steps
