"""`zoo check`."""

from argparse import Namespace

from ...api.check import check
from .. import environments, models
from ..errors import mistakes_as_usage_errors

FAULTY = 1


def run(arguments: Namespace) -> int:
    with mistakes_as_usage_errors():
        model = models.find_model(arguments.model)
        options, settings = models.options_for(model, arguments.option), dict(arguments.env_config)
        spaces = environments.spaces_for(model, options, arguments.env, settings)
        report = check(model, *spaces, **options)
    print(report)
    return 0 if report.ok else FAULTY
