"""Errors about a name that is misspelt or missing, with what may have been meant."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import TypeVar

T = TypeVar("T")

_MOST_TO_LIST = 20


def suggest(name: object, valid: Iterable[object]) -> str:
    """Name the nearest valid choice, then all of them if they are few."""
    choices = [str(choice) for choice in valid]
    [nearest] = get_close_matches(str(name), choices, n=1, cutoff=0)
    listed = f" The choices are: {', '.join(choices)}." if len(choices) <= _MOST_TO_LIST else ""
    return f"Did you mean {nearest!r}?{listed}"


def pick(policies: Mapping[str, T], policy_id: str | None, argument: str) -> T:
    """Return the policy that the user's argument names, or else the only one."""
    if policy_id is None:
        if len(policies) > 1:
            raise ValueError(
                f"There are several policies: {', '.join(policies)}. Choose one with {argument}."
            )
        return next(iter(policies.values()))
    if policy_id not in policies:
        raise ValueError(
            f"There is no policy for {argument}={policy_id!r}. {suggest(policy_id, policies)}"
        )
    return policies[policy_id]
