"""`zoo list`."""

import inspect
import textwrap
from argparse import Namespace
from dataclasses import MISSING, fields
from typing import Any

from ..registry import lookup, torch_models
from ..rllib.catalog import TF_SUFFIX
from .recipes import RECIPES


def add_command(commands: Any) -> None:
    parser = commands.add_parser("list", help="show the models, their options, and the recipes")
    parser.set_defaults(run=run)


def run(_: Namespace) -> int:
    for name in torch_models():
        network = lookup(name).network_class
        summary = (inspect.getdoc(network) or "").partition("\n")[0]
        defaults = "  ".join(
            f"{field.name}={'(required)' if field.default is MISSING else repr(field.default)}"
            for field in fields(network.Options)
        ).replace(", ", ",")
        twin = f" In TensorFlow: {name}{TF_SUFFIX}." if lookup(name).tf_class else ""
        print(f"{name}: {summary}{twin}")
        print(textwrap.indent(textwrap.fill(defaults, 84), "    "), end="\n\n")
    print("Recipes, for `zoo train --recipe NAME`:")
    for name, recipe in RECIPES.items():
        print(f"    {name:<17}{recipe.model:<12}{recipe.summary}")
    return 0
