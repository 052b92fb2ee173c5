"""`zoo check`."""

from argparse import Namespace

import gymnasium

from ...api.check import check
from .. import models
from ..errors import mistakes_as_usage_errors

FAULTY = 1


def run(arguments: Namespace) -> int:
    with mistakes_as_usage_errors():
        model = models.find_model(arguments.model)
        with gymnasium.make(arguments.env) as env:
            report = check(model, env.observation_space, env.action_space, **dict(arguments.option))
    print(report)
    return 0 if report.ok else FAULTY
