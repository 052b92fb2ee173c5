"""Reaches every copy that an algorithm keeps of a model or a setting, in whichever process."""

from collections.abc import Callable
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core.rl_module import MultiRLModule

from ..common.kinds import is_modelv2_class, is_policy
from ..common.learner_thread import wait_until_idle
from .live import policies_of


def for_each_copy(
    target: Any, policy_id: str, on_model: Callable[[Any], None], on_policy: Callable[[Any], None]
) -> None:
    """Call `on_model` with each copy of a model, or `on_policy` with each old-stack policy."""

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
    """Call the function with each learner, and raise its first error."""
    for result in algorithm.learner_group.foreach_learner(function):
        if not result.ok:
            raise result.get()


def on_runners(algorithm: Algorithm, function: Callable[[Any], None]) -> None:
    """Call the function with each env runner, those for evaluation too."""
    for group in (algorithm.env_runner_group, algorithm.eval_env_runner_group):
        if group is not None:
            group.foreach_env_runner(function)


def wait_for_learners(target: Any) -> None:
    """Return once no learner is busy. APPO and IMPALA go on learning after `train()` returns."""
    if not isinstance(target, Algorithm):
        return
    if target.learner_group is not None:
        on_learners(target, wait_until_idle)
    else:
        from .old_stack.updating import wait_for_learner_thread

        wait_for_learner_thread(target)
