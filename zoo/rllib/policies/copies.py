"""Reaches every copy that an algorithm keeps of a model or a setting, in whichever process."""

import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core.rl_module import MultiRLModule

from ..common.kinds import is_modelv2_class, is_policy
from ..common.versions import wait_for_a_batch
from .live import policies_of

_LEARNER_PATIENCE_S = 120


def for_each_copy(
    target: Any, policy_id: str, on_model: Callable[[Any], None], on_policy: Callable[[Any], None]
) -> None:
    def on_module(module: Any) -> None:
        # A runner has none of the modules that only learn.
        module = module.get(policy_id) if isinstance(module, MultiRLModule) else module
        if module is not None:
            on_model(module.unwrapped())

    if is_policy(target):
        on_policy(target)
    elif is_modelv2_class(type(target)):
        on_model(target)
    elif not isinstance(target, Algorithm):
        on_module(target)
    elif target.learner_group is None:
        on_runners(target, lambda runner: on_policy(runner.get_policy(policy_id)))
    else:
        on_learners(target, lambda learner: on_module(learner.module))
        on_runners(target, lambda runner: on_module(runner.module))


def drop_setting(algorithm: Algorithm, name: str) -> None:
    """Remove an attribute from every copy of the config that a checkpoint stores."""

    def drop(owner: Any) -> None:
        config = owner.config
        (config if isinstance(config, dict) else vars(config)).pop(name, None)

    for owner in (algorithm, *policies_of(algorithm).values()):
        drop(owner)
    on_runners(algorithm, drop)
    if algorithm.learner_group is not None:
        drop(algorithm.learner_group)
        on_learners(algorithm, drop)


def on_learners(algorithm: Algorithm, function: Callable[[Any], None]) -> None:
    for result in algorithm.learner_group.foreach_learner(function):
        if not result.ok:
            raise result.get()


def on_runners(algorithm: Algorithm, function: Callable[[Any], None]) -> None:
    for group in (algorithm.env_runner_group, algorithm.eval_env_runner_group):
        if group is not None:
            group.foreach_env_runner(function)


def wait_for_learners(target: Any) -> None:
    if isinstance(target, Algorithm):
        _wait_until_idle(target)
        if target.learner_group is not None:
            on_learners(target, _wait_until_idle)


def _wait_until_idle(owner: Any) -> None:
    """APPO and IMPALA go on learning in a thread after train() returns.

    RLlib has no way to ask if it is done. It is, once one wait for a batch lasts.
    """
    thread: threading.Thread | None = getattr(owner, "_learner_thread", None)
    deadline, earlier_call = time.monotonic() + _LEARNER_PATIENCE_S, None
    while thread and thread.is_alive() and (top := sys._current_frames().get(thread.ident or 0)):
        call = wait_for_a_batch(thread, [frame for frame, _ in traceback.walk_stack(top)])
        if call is not None and call is earlier_call:
            return
        if time.monotonic() > deadline:
            raise TimeoutError("The learner is still working through its queue. Try again.")
        earlier_call = call
        time.sleep(0.02)
