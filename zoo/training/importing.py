"""Imports the file or the module that a command line names."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

from .errors import UsageError

folders: set[str] = set()
"""The folders that files have been imported from, which Ray's workers need on their path."""


def names_code(text: str) -> bool:
    """Return whether an environment or a model is given by its file or its module."""
    is_dotted_path = "." in text and all(map(str.isidentifier, text.split(".")))
    return ":" in text or text.endswith(".py") or is_dotted_path


def import_location(location: str) -> ModuleType:
    """Import FILE.py, or a module by its name."""
    name, file = location, Path(location).resolve()
    if location.endswith(".py"):
        if not file.is_file():
            raise UsageError(f"There is no file {location}.")
        # By name, so that a checkpoint or a worker can import it again.
        if sys.path[:1] != [str(file.parent)]:
            sys.path.insert(0, str(file.parent))
        folders.add(str(file.parent))
        name = file.stem
    try:
        module = importlib.import_module(name)
    except Exception as error:  # Anything can happen in a user's file.
        raise UsageError(f"Cannot import {location}: {type(error).__name__}: {error}") from error
    if location.endswith(".py") and Path(module.__file__ or "").resolve() != file:
        raise UsageError(f"Another module is called {name!r} already. Rename {location}.")
    return module


def absolute(text: str) -> str:
    """Make the path in FILE.py or FILE.py:NAME absolute. Other text stays as it is."""
    file, suffix, rest = text.rpartition(".py")
    is_file = suffix and (not rest or rest.startswith(":"))
    return f"{Path(file + suffix).resolve()}{rest}" if is_file else text
