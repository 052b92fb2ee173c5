"""Spares RLlib's metrics logger most of its calls.

RLlib logs at every step and every minibatch, and for a small network that takes longer than the
arithmetic.
"""

import time
from collections.abc import Hashable
from contextlib import nullcontext
from typing import Any

import tree
import wrapt
from ray.rllib.utils import force_tuple

_SECONDS_BETWEEN_TIMINGS = 0.02
# The series is DQN's and SAC's TD errors, which RLlib takes out after each update.
_OF_THE_LATEST: list[dict[str, Any]] = [{"window": 1}, {"reduce": "item_series"}]


class SparingLogger(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """Adds up counts itself, and hands them over as soon as anything else is asked of the logger.

    A timer, which is a moving average, measures only some of the calls that come in a quick row.
    """

    def __init__(self, logger: Any) -> None:
        super().__init__(logger)
        self._self_settings: dict[Hashable, dict[str, Any]] = {}
        self._self_counts: dict[Hashable, int] = {}
        self._self_next_timing: dict[Hashable, float] = {}

    def __getattr__(self, name: str) -> Any:
        self._hand_over()
        return getattr(self.__wrapped__, name)

    def __contains__(self, key: Any) -> bool:
        self._hand_over()
        return key in self.__wrapped__

    def log_value(self, key: Any, value: Any, **settings: Any) -> None:
        counts, path = self._self_counts, force_tuple(key)
        # The first value goes through, so that RLlib checks it and sets the metric up.
        if type(value) is int and settings == self._self_settings.get(path) and _adds_up(settings):
            counts[path] = counts.get(path, 0) + value
        else:
            self.__wrapped__.log_value(key, value, **settings)
            self._self_settings.setdefault(path, settings)

    def log_time(self, key: Any, **settings: Any) -> Any:
        now, path = time.perf_counter(), force_tuple(key)
        if now < self._self_next_timing.get(path, 0):
            return nullcontext()
        if not settings:
            self._self_next_timing[path] = now + _SECONDS_BETWEEN_TIMINGS
        return self.__wrapped__.log_time(key, **settings)

    def _hand_over(self) -> None:
        while self._self_counts:
            path, count = self._self_counts.popitem()
            self.__wrapped__.log_value(path, count, **self._self_settings[path])


class LatestLogger(SparingLogger):
    """Also holds back each value of which RLlib reports only the latest, such as a loss."""

    def __init__(self, logger: Any) -> None:
        super().__init__(logger)
        self._self_latest: dict[Hashable, tuple[Any, dict[str, Any]]] = {}

    def log_value(self, key: Any, value: Any, **settings: Any) -> None:
        if settings in _OF_THE_LATEST:
            self._self_latest[force_tuple(key)] = value, settings
        else:
            super().log_value(key, value, **settings)

    def log_dict(self, values: dict[str, Any], *, key: Any = None, **settings: Any) -> None:
        if settings in _OF_THE_LATEST and not any(map(tree.is_nested, values.values())):
            for name, value in values.items():
                self.log_value((*force_tuple(key), *force_tuple(name)), value, **settings)
        else:
            self.__wrapped__.log_dict(values, key=key, **settings)

    def take(self, key: Hashable) -> Any:
        """Return a value that has been held back, which the logger then never gets."""
        return self._self_latest.pop(key, [None])[0]

    def _hand_over(self) -> None:
        super()._hand_over()
        while self._self_latest:
            path, (value, settings) = self._self_latest.popitem()
            self.__wrapped__.log_value(path, value, **settings)


def _adds_up(settings: dict[str, Any]) -> bool:
    return settings.get("reduce") in ("sum", "lifetime_sum") and "window" not in settings
