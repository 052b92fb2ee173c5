"""What a command has to import before it opens a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..acting.files import find_file, network_class_of
from ..registry import lookup
from ..weights.folders import whole
from ..weights.policy_file.format import is_policy_file, read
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
        _register_for(source, find_name(given))
    else:
        with named_by_the_run():
            find_name(record["model"])


def _register_for(source: str | Path, name: str) -> None:
    """A policy file asks for its network by the name that the training script gave it."""
    from ..api.register import register

    if (file := find_file(source)) and is_policy_file(file):
        policy = read(file)
        if policy.is_users and network_class_of(policy) is None:
            register(policy.model, lookup(name), replace=True)


@contextmanager
def named_by_the_run() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(
            f"{error} The run was trained with it. If it has moved, put a link in its old place."
        ) from error
