"""The `zoo` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from . import check, eject, export, listing, summary, train
from .arguments import UsageError


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="zoo", description="Ready-made networks for Ray RLlib.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (listing, summary, check, train, eject, export):
        command.add_command(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parsed = make_parser().parse_args(arguments)
    # As under `python -m`, so that an environment or a network in the working folder is found.
    sys.path.insert(0, str(Path.cwd()))
    try:
        return parsed.run(parsed)
    except UsageError as error:
        print(f"zoo: error: {error}", file=sys.stderr)
        return 2
