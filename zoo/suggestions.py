"""The end of an error message about a misspelt name."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_TO_LIST = 20


def suggest(name: object, valid: Iterable[object]) -> str:
    """Name the nearest valid choice, then all of them if they are few."""
    choices = [str(choice) for choice in valid]
    [nearest] = get_close_matches(str(name), choices, n=1, cutoff=0)
    listed = f" The choices are: {', '.join(choices)}." if len(choices) <= _MOST_TO_LIST else ""
    return f"Did you mean {nearest!r}?{listed}"
