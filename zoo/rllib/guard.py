"""Remembers what `configure` set on a config, and notices if a later call undoes it.

No callback could do this, since a later call can remove the callback too. So the user's config
object gets a subclass that checks itself on its way to an algorithm or to Tune. What RLlib
receives, and stores in checkpoints, is a config of the plain class.
"""

import logging
from dataclasses import dataclass, field, replace
from functools import cache
from logging.handlers import BufferingHandler
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.utils import force_list

from .callbacks import raise_learners_faults
from .config.given import refuse_hidden_searches

_RECORD = "_zoo_record"
_CALLS = {
    "enable_rl_module_and_learner": "api_stack(...)",
    "framework_str": "framework(...)",
    "callbacks_class": "callbacks(...)",
    "callbacks_on_checkpoint_loaded": "callbacks(on_checkpoint_loaded=...)",
    "observation_filter": "env_runners(observation_filter=...)",
    "sharing": "rl_module(model_config={'vf_share_layers': ...})",
    "policies": "multi_agent(policies=...)",
    "_rl_module_spec": "rl_module(rl_module_spec=...)",
    "_env_to_module_connector": "env_runners(env_to_module_connector=...)",
    "env_runner_cls": "env_runners(env_runner_cls=...)",
    "output": "offline_data(output=...)",
    "normalize_actions": "environment(normalize_actions=...)",
    "_learner_class": "learners(learner_class=...)",
    "_learner_connector": "learners(learner_connector=...)",
}


@dataclass
class Record:
    """The models chosen for a config, by module ID, and the settings changed for them."""

    choices: dict[str | None, Any] = field(default_factory=dict)
    before: dict[str, Any] = field(default_factory=dict)
    after: dict[str, Any] = field(default_factory=dict)

    def by_policy(self, config: AlgorithmConfig) -> dict[str, Any]:
        """The choice that serves each policy that has one."""
        found = {key: self.choices.get(key, self.choices.get(None)) for key in config.policies}
        return {key: choice for key, choice in found.items() if choice}

    def set(self, config: AlgorithmConfig, setting: str, value: Any) -> None:
        """Set an attribute of the config, or with "model.KEY" a key of its model dict."""
        place, key = _locate(config, setting)
        self.before.setdefault(setting, place[key])
        self.after[setting] = place[key] = value

    def keep(self, config: AlgorithmConfig, setting: str) -> None:
        """Note a setting that has to stay as it is."""
        place, key = _locate(config, setting)
        self.set(config, setting, place[key])

    def undo(self, config: AlgorithmConfig) -> None:
        """Put back what we changed, except where the user has set something since."""
        for setting in self.before.keys() - self.overwritten(config):
            place, key = _locate(config, setting)
            place[key] = self.before[setting]
        self.before, self.after = {}, {}

    def overwritten(self, config: AlgorithmConfig) -> list[str]:
        places = {setting: _locate(config, setting) for setting in self.after}
        return [name for name, (place, key) in places.items() if place[key] != self.after[name]]


def record_of(config: AlgorithmConfig) -> Record:
    """The config's record. From the first call on, the config is guarded."""
    if not isinstance(config, Guarded):
        config.__class__ = _guarded_class(config.__class__)
    return vars(config).setdefault(_RECORD, Record())


def as_the_user_left(config: AlgorithmConfig) -> AlgorithmConfig:
    """A shallow copy, without what an earlier call of `configure` has set."""
    before = object.__new__(type(config))
    vars(before).update(vars(config), model=dict(config.model))
    replace(vars(config).get(_RECORD, Record())).undo(before)
    return before


class Guarded(AlgorithmConfig):
    plain_class: type[AlgorithmConfig]

    def validate(self) -> None:
        self._get_ready()
        super().validate()

    def get_state(self) -> dict[str, Any]:
        self._get_ready()
        state = super().get_state() | {"class": self.plain_class}
        state.pop(_RECORD, None)
        return state

    def to_dict(self) -> dict[str, Any]:
        self._get_ready()
        settings = super().to_dict()
        settings.pop(_RECORD, None)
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
            settings, key = _locate(self, "callbacks_on_train_result")  # It may be frozen.
            settings[key] = [raise_learners_faults, *on_result]

    def _require_intact(self) -> None:
        record = record_of(self)
        choices = record.by_policy(self).values()
        if len(choices) == len(self.policies):
            refuse_hidden_searches(self, [choice.options for choice in choices])
        settings = record.overwritten(self)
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


def _locate(config: AlgorithmConfig, setting: str) -> tuple[dict[str, Any], str]:
    holder, _, key = setting.rpartition(".")
    return (getattr(config, holder) if holder else vars(config)), key
