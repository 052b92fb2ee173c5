"""Imports the code that a run needs, if the user has named it or trusts the run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..acting.files import find_file, network_class_of
from ..registry import lookup
from ..training.folder import read_record
from ..training.importing import names_code
from ..weights.folders import whole
from ..weights.policy_file.format import is_policy_file, read
from .errors import UsageError


def import_own_model(source: str | Path, given: str | None, trust: bool) -> None:
    """Import the model that `--model` gives, or else the one that the source's run names."""
    path = Path(source).expanduser().resolve()
    record = (read_record(path) or read_record(path.parent)) if whole(path).is_dir() else {}
    recorded = str(record.get("model", ""))
    if not (given or names_code(recorded)):
        return
    if not (given or trust):
        raise _untrusted("--model", recorded)
    from .models import find_name  # It imports Ray, which a policy file does without.

    if given:
        _register_for(source, find_name(given))
    else:
        with named_by_the_run():
            find_name(recorded)


def require_known_environment(name: str) -> None:
    """Raise if to make a run's environment would import or call code of the run's choosing."""
    from ..training.recipes import RECIPES

    if names_code(name) and name not in (recipe.env for recipe in RECIPES.values()):
        raise _untrusted("--env", name)


def _untrusted(flag: str, name: str) -> UsageError:
    return UsageError(
        f"The run was trained with the code at {name!r:.300}, and nothing that a run names is "
        f"imported unasked. Give your own copy as {flag}, or if you trust the run, give --trust."
    )


def _register_for(source: str | Path, name: str) -> None:
    """Register the model also under the name by which a policy file asks for it."""
    from ..api.register import register

    if (file := find_file(source)) and is_policy_file(file):
        policy = read(file)
        if policy.is_users and network_class_of(policy) is None:
            register(policy.model, lookup(name), replace=True)


@contextmanager
def named_by_the_run() -> Iterator[None]:
    """Add to an error that the file which it is about comes from the run's record."""
    try:
        yield
    except UsageError as error:
        raise UsageError(
            f"{error} The run was trained with it. If it has moved, put a link in its old place."
        ) from error
