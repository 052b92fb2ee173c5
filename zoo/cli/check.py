"""`zoo check`."""

from argparse import Namespace
from typing import Any

import gymnasium

from ..checks import check
from . import models
from .arguments import PAIRS, mistakes_as_usage_errors

FAULTY = 1


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "check",
        help="find a model's faults before training",
        description="Build and feed a model as RLlib does. The exit status is 1 if it has a fault.",
    )
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("model", help=models.HELP)
    add("--env", required=True, metavar="ID", help="a gymnasium ID, or MODULE:ID to import first")
    add("-o", "--option", **PAIRS, help="a model option, such as fcnet_hiddens=[64,64]")


def run(arguments: Namespace) -> int:
    with mistakes_as_usage_errors():
        model = models.find_model(arguments.model)
        with gymnasium.make(arguments.env) as env:
            report = check(model, env.observation_space, env.action_space, **dict(arguments.option))
    print(report)
    return 0 if report.ok else FAULTY
