"""`zoo list`."""

import inspect
import textwrap
from argparse import Namespace
from dataclasses import MISSING, fields
from typing import Any

from ..registry import lookup, torch_models
from ..rllib.catalog import TF_SUFFIX


def add_command(commands: Any) -> None:
    commands.add_parser("list", help="show the models and their options").set_defaults(run=run)


def run(_: Namespace) -> int:
    for name in torch_models():
        network = lookup(name).network_class
        summary = (inspect.getdoc(network) or "").partition("\n")[0]
        defaults = "  ".join(
            f"{field.name}={'?' if field.default is MISSING else repr(field.default)}"
            for field in fields(network.Options)
        ).replace(", ", ",")
        twin = f" In TensorFlow: {name}{TF_SUFFIX}." if lookup(name).tf_class else ""
        print(f"{name}: {summary}{twin}")
        print(textwrap.indent(textwrap.fill(defaults, 84), "    "), end="\n\n")
    return 0
