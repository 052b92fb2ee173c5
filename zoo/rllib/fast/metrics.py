"""Spares RLlib's metrics logger most of its calls.

RLlib logs at every step and every minibatch, and for a small network that takes longer than the
arithmetic.
"""

import time
from collections.abc import Hashable
from contextlib import nullcontext
from typing import Any

import wrapt
from ray.rllib.utils import force_tuple

_SECONDS_BETWEEN_TIMINGS = 0.02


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


def _adds_up(settings: dict[str, Any]) -> bool:
    return settings.get("reduce") in ("sum", "lifetime_sum") and "window" not in settings
