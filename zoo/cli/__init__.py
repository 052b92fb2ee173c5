"""The `zoo` command."""

import argparse
import sys
from collections.abc import Sequence

from . import listing, train
from .arguments import UsageError


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="zoo", description="Ready-made networks for Ray RLlib.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    listing.add_command(commands)
    train.add_command(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parsed = make_parser().parse_args(arguments)
    try:
        return parsed.run(parsed)
    except UsageError as error:
        print(f"zoo: error: {error}", file=sys.stderr)
        return 2
