"""Shows a mistake in a command as one line."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..training.errors import UsageError

__all__ = ["UsageError", "mistakes_as_usage_errors"]


@contextmanager
def mistakes_as_usage_errors() -> Iterator[None]:
    from gymnasium.error import Error as GymError  # Too slow for `zoo --help`.

    try:
        yield
    except (ValueError, TypeError, AttributeError, ImportError, OSError, GymError) as error:
        raise UsageError(error) from error
