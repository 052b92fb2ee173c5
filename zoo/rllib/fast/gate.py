"""Decides which fast paths run on the installed Ray."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..common.versions import NEWEST_TESTED, RAY

PATHS = {
    "mode switches": ((2, 44), NEWEST_TESTED),
    "categorical": ((2, 44), NEWEST_TESTED),
    "metrics": ((2, 44), NEWEST_TESTED),
    "fused connectors": ((2, 44), NEWEST_TESTED),
    "sampling loop": ((2, 54), NEWEST_TESTED),
    "bare loss": ((2, 56), NEWEST_TESTED),
    # An older RLlib turns an optimizer's settings into tensors when it restores them.
    "fused Adam": ((2, 56), NEWEST_TESTED),
    "gradient check": ((2, 44), NEWEST_TESTED),
    "flat replay": ((2, 61), NEWEST_TESTED),
    "weight copy": ((2, 61), NEWEST_TESTED),
    "target update": ((2, 61), NEWEST_TESTED),
    # It only adds a connector, and so repeats no code of RLlib's that could change.
    "frozen features": ((2, 44), RAY),
}
"""The first and the last version of Ray on which each path runs."""

_is_on = {path: first <= RAY <= last for path, (first, last) in PATHS.items()}


def is_on(path: str) -> bool:
    """Return whether the fast path of that name may run."""
    return _is_on[path]


@contextmanager
def switched_off(*paths: str) -> Iterator[None]:
    """Switch these paths off in this process, to test or measure them.

    Both build and train an algorithm inside it: some paths are chosen once, and some at each call.
    """
    before = {path: _is_on[path] for path in paths}
    _is_on.update(dict.fromkeys(paths, False))
    try:
        yield
    finally:
        _is_on.update(before)
