"""`zoo check`."""

from argparse import Namespace
from contextlib import closing

from ...api.check import check
from .. import environments, models
from ..errors import mistakes_as_usage_errors

FAULTY = 1


def run(arguments: Namespace) -> int:
    with mistakes_as_usage_errors():
        model = models.find_model(arguments.model)
        with closing(environments.make(arguments.env, dict(arguments.env_config))) as env:
            environments.require_one_agent(env, arguments.env)
            options = models.options_for(model, arguments.option)
            report = check(model, env.observation_space, env.action_space, **options)
    print(report)
    return 0 if report.ok else FAULTY
