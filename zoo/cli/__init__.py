"""The `zoo` command."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from ..training.importing import names_code
from .errors import UsageError
from .parser import make_parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return its exit status."""
    parsed = make_parser().parse_args(arguments)
    command = import_module(f".commands.{parsed.run}", __name__)
    if _may_import_from_here(parsed):
        sys.path.insert(0, str(Path.cwd()))  # As under `python -m`.
    try:
        return command.run(parsed)
    except UsageError as error:
        print(f"zoo: error: {error}", file=sys.stderr)
        return 2


def _may_import_from_here(parsed: Namespace) -> bool:
    """Return whether the command asks for the user's code, which may lie in the working folder.

    Otherwise that folder stays off the path: it may be a download, with files named as libraries.
    """
    given = (getattr(parsed, flag, None) or "" for flag in ("env", "model"))
    return any(map(names_code, given)) or parsed.run == "train" or getattr(parsed, "trust", False)
