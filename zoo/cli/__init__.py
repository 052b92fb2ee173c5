"""The `zoo` command."""

import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from .errors import UsageError
from .parser import make_parser


def main(arguments: Sequence[str] | None = None) -> int:
    parsed = make_parser().parse_args(arguments)
    command = import_module(f".commands.{parsed.run}", __name__)
    # As under `python -m`, so that an environment or a network in the working folder is found.
    sys.path.insert(0, str(Path.cwd()))
    try:
        return command.run(parsed)
    except UsageError as error:
        print(f"zoo: error: {error}", file=sys.stderr)
        return 2
