"""Remembers what `configure` set on a config, so that a second call can undo it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

RECORD = "_zoo_record"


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
        place, key = locate(config, setting)
        self.before.setdefault(setting, place[key])
        self.after[setting] = place[key] = value

    def keep(self, config: AlgorithmConfig, setting: str) -> None:
        """Note a setting that has to stay as it is."""
        place, key = locate(config, setting)
        self.set(config, setting, place[key])

    def undo(self, config: AlgorithmConfig) -> None:
        """Put back what we changed, except where the user has set something since."""
        for setting in self.before.keys() - self.overwritten(config):
            place, key = locate(config, setting)
            place[key] = self.before[setting]
        self.before, self.after = {}, {}

    def overwritten(self, config: AlgorithmConfig) -> list[str]:
        places = {setting: locate(config, setting) for setting in self.after}
        return [name for name, (place, key) in places.items() if place[key] != self.after[name]]


def as_the_user_left(config: AlgorithmConfig) -> AlgorithmConfig:
    """A shallow copy, without what an earlier call of `configure` has set."""
    before = object.__new__(type(config))
    vars(before).update(vars(config), model=dict(config.model))
    replace(vars(config).get(RECORD, Record())).undo(before)
    return before


@contextmanager
def undone_on_error(config: AlgorithmConfig) -> Iterator[None]:
    kind, before = type(config), dict(vars(config), model=dict(config.model))
    if record := before.get(RECORD):
        before[RECORD] = Record(*map(dict, vars(record).values()))
    try:
        yield
    except Exception:
        config.__class__, config.__dict__ = kind, before
        raise


def locate(config: AlgorithmConfig, setting: str) -> tuple[dict[str, Any], str]:
    holder, _, key = setting.rpartition(".")
    return (getattr(config, holder) if holder else vars(config)), key
