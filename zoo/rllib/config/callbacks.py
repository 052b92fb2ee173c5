"""The callbacks that raise what RLlib would pass over in silence."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gymnasium.spaces import Dict, Tuple
from ray.rllib.algorithms.algorithm import Algorithm

from ...spaces.errors import ZooError
from ..common.adapter import Adapter
from ..common.restoring import refuse
from ..common.versions import require_nested_replay
from ..default_stack.base import BaseModule
from ..policies.live import map_models


def require_restored(*, algorithm: Any, **kwargs: Any) -> None:
    """Raise if `restore()` passed over an old-stack checkpoint, or one of other modules' IDs."""
    # None for a module that is not ours, and so keeps no record.
    restored = map_models(algorithm, _take_restored_mark)
    if all(mark is False for mark in restored.values()):
        refuse(f"it has no RLModule called {' or '.join(restored)}")


def require_replayable(*, algorithm: Any, **kwargs: Any) -> None:
    """Refuse nested observations now, where an older Ray's replay buffer would fail later."""
    spaces = map_models(algorithm, lambda module: module.observation_space).values()
    if any(isinstance(space, Dict | Tuple) for space in spaces):
        with stopped_on_error(algorithm):
            require_nested_replay()


@contextmanager
def stopped_on_error(algorithm: Algorithm) -> Iterator[None]:
    """Stop a half-built algorithm's processes on an error, since nobody else can reach them."""
    try:
        yield
    except (ValueError, OSError):
        Algorithm.cleanup(algorithm)
        raise


def raise_learners_faults(*, algorithm: Any, **kwargs: Any) -> None:
    """Raise the errors that a model deferred in APPO's or IMPALA's learner thread."""
    if algorithm.learner_group is None:
        policies = algorithm.env_runner.policy_map.cache.values()
        towers = [model for p in policies for model in getattr(p, "model_gpu_towers", [])]
        faults = [*map(take_fault, towers)]
    else:
        results = algorithm.learner_group.foreach_learner(
            lambda learner: [*map_models(learner.module, take_fault).values()]
        )
        faults = [fault for result in results if result.ok for fault in result.get()]
    for fault in filter(None, faults):
        raise ZooError(fault)


def take_fault(model: Any) -> str | None:
    """Return the message of an error that the model has deferred, which it then forgets."""
    return model.zoo_policy.take_fault() if isinstance(model, Adapter) else None


def _take_restored_mark(module: Any) -> bool | None:
    if not isinstance(module, BaseModule):
        return None
    mark, module.was_restored = module.was_restored, False
    return mark
