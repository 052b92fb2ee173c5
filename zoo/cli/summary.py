"""`zoo summary`."""

from argparse import Namespace
from typing import Any

import gymnasium

from ..registry import build, list_models
from ..summaries import summary
from . import models
from .arguments import PAIRS, UsageError, mistakes_as_usage_errors


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "summary",
        help="show the layers of a checkpoint, or of a model on an environment",
        description="Show each layer's output shape and parameters, and whether it is frozen.",
    )
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("checkpoint", nargs="?", help="a checkpoint folder")
    add("--model", metavar="NAME", help=models.HELP)
    add("--env", metavar="ID", help="a gymnasium ID, or MODULE:ID to import first")
    add("-o", "--option", **PAIRS, help="a model option, such as freeze=hidden")


def run(arguments: Namespace) -> int:
    with mistakes_as_usage_errors():
        print(summary(_subject(arguments)))
    return 0


def _subject(arguments: Namespace) -> Any:
    checkpoint, model, env_id = arguments.checkpoint, arguments.model, arguments.env
    if checkpoint in list_models() and env_id and not model:
        checkpoint, model = None, checkpoint
    if checkpoint and not (model or env_id or arguments.option):
        return checkpoint
    if checkpoint or not (model and env_id):
        raise UsageError("Give either a checkpoint alone, or --model NAME and --env ID.")
    with gymnasium.make(env_id) as env:
        return build(
            models.find_name(model),
            env.observation_space,
            env.action_space,
            **dict(arguments.option),
        )
