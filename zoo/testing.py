"""For your own test suite."""

from typing import Any

from .api.check import check
from .spaces.parts import Space

__all__ = ["assert_contract"]


def assert_contract(
    model_class: Any, observation_space: Space, action_space: Space, **options: Any
) -> None:
    """Raise an AssertionError with the whole report, unless `zoo.check` finds no fault.

    It takes the same arguments as `zoo.check`.
    """
    __tracebackhide__ = True
    report = check(model_class, observation_space, action_space, **options)
    if not report.ok:
        raise AssertionError(str(report))
