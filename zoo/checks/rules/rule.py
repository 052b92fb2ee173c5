"""What a rule is, and how rules compare outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import tree

from ..report import NotCheckedError
from ..subjects import NOT_TRAINED, Subject

NOT_REPEATABLE = "the same input does not give the same output"

# Anything further from zero is a mask's fill value.
_ORDINARY = 1e4

Mismatch = tuple[str, str] | None
"""What was expected and what was seen, or None if the model keeps the rule."""


@dataclass(frozen=True)
class Rule:
    name: str
    test: Callable[[Subject], Mismatch]
    fix: str
    is_about_errors: bool
    """Whether its fix also suits an exception."""


def rule(
    fix: str, is_about_errors: bool = False
) -> Callable[[Callable[[Subject], Mismatch]], Rule]:
    return lambda test: Rule(test.__name__, test, fix, is_about_errors)


def difference(first: Any, second: Any) -> float:
    """Return the largest gap between two sets of tensors, or 0 if rounding explains it.

    New heads give tiny outputs, so the tolerance follows each tensor's own size and spread.
    """
    largest = 0.0
    for one, other in zip(tree.flatten(first), tree.flatten(second), strict=True):
        if one is None or other is None or not one.numel():
            continue
        one, other = (
            x.detach().double().nan_to_num(0, _ORDINARY, -_ORDINARY) for x in (one, other)
        )
        one, other = (x.clamp(-_ORDINARY, _ORDINARY) for x in (one, other))
        usual = torch.cat([one[one.abs() < _ORDINARY], one.new_zeros(1)])
        gap = (one - other).abs().max().item()
        if gap > 1e-4 * usual.abs().max() + 1e-7:
            largest = max(largest, gap)
    return largest


def is_identical(first: Any, second: Any) -> bool:
    pairs = zip(tree.flatten(first), tree.flatten(second), strict=True)
    return all(a is None or a.float().nan_to_num().equal(b.float().nan_to_num()) for a, b in pairs)


def is_noisy_in_evaluation(subject: Subject) -> bool:
    """Return whether the model draws random numbers while it acts, for anything but dropout."""
    if not subject.is_noisy:
        return False
    with subject.in_evaluation():
        return not is_identical(*(subject.act(subject.short_sample(), seed=x) for x in (0, 1)))


def require_trained(subject: Subject) -> None:
    """Skip a rule for a model that does not learn: a heuristic may do as it likes."""
    if not subject.is_trained:
        raise NotCheckedError(NOT_TRAINED)


def require_repeatable(subject: Subject) -> None:
    require_trained(subject)
    if not subject.is_repeatable:
        raise NotCheckedError(NOT_REPEATABLE)


def some(names: Sequence[str]) -> str:
    more = f", and {len(names) - 6} more" if len(names) > 6 else ""
    return ", ".join(names[:6]) + more
