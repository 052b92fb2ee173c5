"""What a command has to import before it opens a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..weights.folders import whole
from .errors import UsageError
from .training.folder import read_record


def import_own_model(source: str | Path, given: str | None = None) -> None:
    """The one that `--model` names, or else that of the run which the source is, or lies in."""
    path = Path(source).expanduser().resolve()
    record = (read_record(path) or read_record(path.parent)) if whole(path).is_dir() else {}
    if not (given or "model" in record):
        return
    from .models import find_name  # It imports Ray, which a policy file does without.

    if given:
        find_name(given)
    else:
        with named_by_the_run():
            find_name(record["model"])


@contextmanager
def named_by_the_run() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(
            f"{error} The run was trained with it. If it has moved, put a link in its old place."
        ) from error
