"""The error for a mistake in what a user has asked to train."""


class UsageError(ValueError):
    """A mistake in a command or a call. The command shows it without a traceback."""
