"""`zoo summary`."""

from argparse import Namespace
from typing import Any

from ...api.build import build
from ...api.register import list_models
from ...api.summary import summary
from .. import environments, models
from ..errors import UsageError, mistakes_as_usage_errors
from ..sources import import_own_model


def run(arguments: Namespace) -> int:
    with mistakes_as_usage_errors():
        print(summary(_subject(arguments), trust=arguments.trust))
    return 0


def _subject(arguments: Namespace) -> Any:
    checkpoint, model, env_id = arguments.checkpoint, arguments.model, arguments.env
    if checkpoint in list_models() and env_id and not model:
        checkpoint, model = None, checkpoint
    if checkpoint and not (env_id or arguments.option or arguments.env_config):
        import_own_model(checkpoint, model, arguments.trust)
        return checkpoint
    if checkpoint or not (model and env_id):
        raise UsageError("Give either a checkpoint alone, or --model NAME and --env ID.")
    name = models.find_name(model)
    options = models.options_for(name, arguments.option)
    spaces = environments.spaces_for(name, options, env_id, dict(arguments.env_config))
    return build(name, *spaces, **options)
