"""Notices if a later call undoes what `configure` set on a config.

No callback could do this, since a later call can remove the callback too. So the user's config
object gets a subclass that checks itself on its way to an algorithm or to Tune. What RLlib
receives, and stores in checkpoints, is a config of the plain class.
"""

import logging
from functools import cache
from logging.handlers import BufferingHandler
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.utils import force_list

from ..fast.env_runner import ZooMultiAgentEnvRunner
from .callbacks import raise_learners_faults
from .given import refuse_hidden_searches
from .record import RECORD, Record, locate
from .start_weights import PENDING, load_weights

_CALLS = {
    "enable_rl_module_and_learner": "api_stack(...)",
    "framework_str": "framework(...)",
    "callbacks_class": "callbacks(...)",
    "callbacks_on_checkpoint_loaded": "callbacks(on_checkpoint_loaded=...)",
    "callbacks_on_algorithm_init": "callbacks(on_algorithm_init=...)",
    "observation_filter": "env_runners(observation_filter=...)",
    "sharing": "rl_module(model_config={'vf_share_layers': ...})",
    "policies": "multi_agent(policies=...)",
    "_rl_module_spec": "rl_module(rl_module_spec=...)",
    "_env_to_module_connector": "env_runners(env_to_module_connector=...)",
    "env_runner_cls": "env_runners(env_runner_cls=...)",
    "evaluation_config": "evaluation(evaluation_config=...)",
    "output": "offline_data(output=...)",
    "action_mask_key": "environment(action_mask_key=...)",
    "clip_actions": "environment(clip_actions=...)",
    "normalize_actions": "environment(normalize_actions=...)",
    "_learner_class": "learners(learner_class=...)",
    "_learner_connector": "learners(learner_connector=...)",
}


def record_of(config: AlgorithmConfig) -> Record:
    """The config's record. From the first call on, the config is guarded."""
    if not isinstance(config, Guarded):
        config.__class__ = _guarded_class(config.__class__)
    return vars(config).setdefault(RECORD, Record())


class Guarded(AlgorithmConfig):
    plain_class: type[AlgorithmConfig]

    def validate(self) -> None:
        self._get_ready()
        super().validate()

    def get_state(self) -> dict[str, Any]:
        self._get_ready()
        state = super().get_state() | {"class": self.plain_class}
        state.pop(RECORD, None)
        return state

    def to_dict(self) -> dict[str, Any]:
        self._get_ready()
        settings = super().to_dict()
        settings.pop(RECORD, None)
        # A second way for the weights, since the dict may be given other "callbacks".
        if settings.get(PENDING) and self.enable_rl_module_and_learner:
            on_init = force_list(self.callbacks_on_algorithm_init)
            settings["callbacks_on_algorithm_init"] = [load_weights, *on_init]
        elif settings.get(PENDING):
            from .old_stack import worker_with_weights

            settings["env_runner_cls"] = worker_with_weights(self.env_runner_cls)
        return settings

    def build_algo(self, *args: Any, **kwargs: Any) -> Any:
        # If a model refuses its spaces on every remote env runner, RLlib only logs why, and
        # then fails on its empty list of runners.
        failures = BufferingHandler(capacity=10_000)
        failures.setLevel(logging.ERROR)
        logger = logging.getLogger("ray.rllib.env.env_runner_group")
        logger.addHandler(failures)
        try:
            return super().build_algo(*args, **kwargs)
        except IndexError as error:
            if not failures.buffer:
                raise
            cause = failures.buffer[0].getMessage()
            raise RuntimeError(f"No env runner could start. {cause}") from error
        finally:
            logger.removeHandler(failures)

    def __reduce__(self) -> tuple[Any, ...]:
        return _new_guarded, (self.plain_class,), vars(self)

    def _get_ready(self) -> None:
        self._require_intact()
        # Added only now, so that the user may set this callback after `configure` too.
        on_result = force_list(self.callbacks_on_train_result)
        has_thread = isinstance(self, IMPALAConfig) and self.enable_rl_module_and_learner
        if has_thread and raise_learners_faults not in on_result:
            settings, key = locate(self, "callbacks_on_train_result")  # It may be frozen.
            settings[key] = [raise_learners_faults, *on_result]

    def _require_intact(self) -> None:
        record = record_of(self)
        choices = record.by_policy(self).values()
        if len(choices) == len(self.policies):
            refuse_hidden_searches(self, [choice.options for choice in choices])
        settings = record.overwritten(self)
        if record.after.get("env_runner_cls") is ZooMultiAgentEnvRunner:  # It only saves time.
            settings = [setting for setting in settings if setting != "env_runner_cls"]
        if any(choice.misreads_sharing(self) for choice in choices):
            settings.append("sharing")
        if settings:
            changes = [f"config.{_CALLS.get(setting, setting)}" for setting in settings]
            raise ValueError(
                f"{' and '.join(changes)} changed after zoo.configure, which undoes what it set "
                "up. Call zoo.configure last: it keeps your callbacks and connectors."
            )


@cache
def _guarded_class(plain_class: Any) -> type[Guarded]:
    return type(
        plain_class.__name__,
        (Guarded, plain_class),
        {"plain_class": plain_class, "__module__": __name__},
    )


def _new_guarded(plain_class: Any) -> Guarded:
    return object.__new__(_guarded_class(plain_class))
