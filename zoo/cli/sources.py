"""Finds the model and the environment of a run, and imports their code only if it may."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from ..acting.files import find_file, network_class_of
from ..api.evaluate import is_random
from ..registry import lookup
from ..rllib.policies.stand_ins import require_trusted
from ..trained import find_trained, trained_policies
from ..training import importing
from ..training.environments import of_config
from ..training.folder import CHECKPOINT, read_record
from ..training.importing import names_code
from ..training.recipes import RECIPES
from ..weights.folders import whole
from ..weights.policy_file.format import is_policy_file, read
from . import environments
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


def make_environment(arguments: Namespace) -> tuple[Any, str, dict[str, Any]]:
    """Make the run's environment, or that of `--env`, and return it with its name and settings."""
    trained_env, settings = _trained_on(arguments.source, arguments.trust)
    if find_trained(arguments.source) and not arguments.env:
        RECIPES[arguments.source].require_packages()
    name = importing.absolute(arguments.env) if arguments.env else trained_env
    if name is None:
        raise UsageError(
            f"{arguments.source} does not name its environment. Give --env, and any --env-config "
            "that it was trained with."
        )
    if not (arguments.env or arguments.trust):
        _require_known_environment(name)
    settings = (settings if name == trained_env else {}) | dict(arguments.env_config)
    require_trusted(settings, "The run's environment")
    with nullcontext() if arguments.env else named_by_the_run():
        return environments.make(name, settings), name, settings


def _trained_on(source: str, trust: bool) -> tuple[str | None, dict[str, Any]]:
    if find_trained(source):
        return RECIPES[source].env, {}
    if find_file(source) or is_random(source) or "://" in source:
        return None, {}
    from ..rllib.policies.checkpoints import read_checkpoint, read_config

    folder = whole(Path(source).expanduser())
    if not folder.exists():
        names = ", ".join(trained_policies())
        raise UsageError(f"{source} is no path, and none of the trained policies: {names}.")
    read_checkpoint(folder, trust)  # For its error, if this is another kind of folder.
    inner = whole(folder / CHECKPOINT)
    return of_config(read_config(inner if inner.is_dir() else folder, trust))


def _require_known_environment(name: str) -> None:
    """Raise if to make a run's environment would import or call code of the run's choosing."""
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
