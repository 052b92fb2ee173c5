"""`zoo eject`."""

import keyword
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from ..ejecting import ejected_source
from ..registry import built_in_models, lookup, require_torch
from .arguments import UsageError, mistakes_as_usage_errors


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "eject",
        help="write a model as one file of your own",
        description="Write an architecture's source as one file, to change as you like.",
    )
    parser.set_defaults(run=run)
    parser.add_argument("model", help="a name from `zoo list`")
    parser.add_argument("file", type=Path, help="such as my_model.py; the model gets its name")
    parser.add_argument("--force", action="store_true", help="overwrite the file")


def run(arguments: Namespace) -> int:
    file, name = arguments.file, arguments.file.stem
    if file.suffix != ".py" or not name.isidentifier() or keyword.iskeyword(name):
        raise UsageError(f"Python cannot import {file.name!r}. Give a name such as my_model.py.")
    if name in {*built_in_models(), *sys.stdlib_module_names, "zoo", "torch", "ray", "gymnasium"}:
        raise UsageError(f"The name {name!r} is taken. Give one such as my_model.py.")
    with mistakes_as_usage_errors():
        require_torch(arguments.model, "write it in Keras yourself")
        source = ejected_source(lookup(arguments.model).network_class, arguments.model, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            with file.open("w" if arguments.force else "x", encoding="utf-8") as stream:
                stream.write(source)
        except FileExistsError:
            raise UsageError(f"{file} exists. Give another name, or --force.") from None
    print(f"Wrote {file}, which registers {name!r}. After a change, run: zoo check {file} --env ID")
    return 0
