"""Carries the zoo's errors from remote env runners to the program that trains.

RLlib answers any error there by dropping the runner's samples and restarting it. That suits an
environment that crashes. After an error of the zoo's, it would train on the episodes that happen
to pass. So a call on a runner returns such an error as its result, and the caller raises it.
"""

import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.utils import force_list

from ...spaces.errors import ZooError
from ..policies.live import map_models
from .callbacks import take_fault

_FIRST_ERROR = "_zoo_first_error"


def stop_on_zoo_errors(algorithm: Any) -> None:
    """Have a new algorithm's env runner groups raise. RLlib has no setting for their class."""
    for group in (algorithm.env_runner_group, algorithm.eval_env_runner_group):
        if group is not None:
            group.__class__ = _RaisingGroup


class _RaisingGroup(EnvRunnerGroup):
    """Overrides the methods through which every algorithm calls its env runners."""

    def foreach_env_runner(self, func: Any, **kwargs: Any) -> list[Any]:
        return _raise_errors(super().foreach_env_runner(_returning_errors(func), **kwargs))

    def foreach_env_runner_async(self, func: Any, *args: Any, **kwargs: Any) -> int:
        return super().foreach_env_runner_async(_returning_errors(func), *args, **kwargs)

    def fetch_ready_async_reqs(self, **kwargs: Any) -> list[Any]:
        return _raise_errors(super().fetch_ready_async_reqs(**kwargs))

    def foreach_env_runner_async_fetch_ready(
        self, func: Any, *args: Any, **kwargs: Any
    ) -> list[Any]:
        fetch = super().foreach_env_runner_async_fetch_ready
        return _raise_errors(fetch(_returning_errors(func), *args, **kwargs))


def _raise_errors(results: list[Any]) -> list[Any]:
    for result in results:
        for value in force_list(result):  # It may come paired with its runner's index.
            if isinstance(value, ZooError):
                raise value
    return results


def _returning_errors(func: Any) -> Any:
    """Wrap a function, a method's name or a list of those, so that it returns its error."""
    if func == "set_state":  # It takes no step, and Ray 2.44 gives keywords only to a name.
        return func
    if isinstance(func, list):
        return [partial(_call, each) for each in func]
    return partial(_call, func)


def _call(func: Callable[..., Any] | str, runner: Any, /, **kwargs: Any) -> Any:
    """Make one call in the env runner's process, and return a ZooError as its result."""
    call = getattr(runner, func) if isinstance(func, str) else partial(func, runner)
    if not runner.worker_index:  # The local runner's errors rise by themselves.
        return call(**kwargs)
    try:
        result = call(**kwargs)
        _raise_noted_fault(runner)
    except Exception as error:
        # RLlib wraps an error from an environment's step in a RuntimeError.
        found = error if isinstance(error, ZooError) else error.__cause__
        if isinstance(found, ZooError) and _FIRST_ERROR not in vars(runner):
            found.add_note(f"On env runner {runner.worker_index}:\n{traceback.format_exc()}")
            vars(runner)[_FIRST_ERROR] = found
        # That error left the runner in the middle of a step, so later ones only follow from it.
        if _FIRST_ERROR not in vars(runner):
            raise
        return vars(runner)[_FIRST_ERROR]
    return result


def _raise_noted_fault(runner: Any) -> None:
    """Raise an error that a remote model left for the learner, which sees no evaluation."""
    if hasattr(runner, "policy_map"):
        policies = runner.policy_map.cache.values()
        faults = [take_fault(getattr(policy, "model", None)) for policy in policies]
    else:
        faults = [*map_models(getattr(runner, "module", None), take_fault).values()]
    if fault := next(filter(None, faults), None):
        raise ZooError(fault)
