"""`zoo summary`."""

from argparse import Namespace
from typing import Any

import gymnasium

from ...api.build import build
from ...api.register import list_models
from ...api.summary import summary
from .. import models
from ..errors import UsageError, mistakes_as_usage_errors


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
