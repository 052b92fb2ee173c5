"""`zoo list`."""

import inspect
import textwrap
from argparse import Namespace
from dataclasses import MISSING, fields

from ...registry import TF_SUFFIX, is_tensorflow, lookup, torch_models
from ...trained import trained_policies
from ...training.recipes import RECIPES


def run(_: Namespace) -> int:
    for name in torch_models():
        network = lookup(name)
        summary = (inspect.getdoc(network) or "").partition("\n")[0]
        defaults = "  ".join(
            f"{field.name}={'(required)' if field.default is MISSING else repr(field.default)}"
            for field in fields(network.Options)
        ).replace(", ", ",")
        also = f" In TensorFlow: {name}{TF_SUFFIX}." if is_tensorflow(name + TF_SUFFIX) else ""
        print(f"{name}: {summary}{also}")
        print(textwrap.indent(textwrap.fill(defaults, 84), "    "), end="\n\n")
    print("Recipes, for `zoo train --recipe NAME`:")
    for name, recipe in RECIPES.items():
        print(f"    {name:<24}{recipe.model:<15}{recipe.summary}")
    print("\nTrained policies, for `zoo eval NAME`, with their mean return and random play's:")
    for name, policy in trained_policies().items():
        score = f"{policy['score']:g} ± {policy['margin']:g}"
        print(f"    {name:<24}{score:<22}{policy['random']:g}")
    return 0
