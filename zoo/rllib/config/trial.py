"""Builds a config's models at once, so that their errors come from `configure`."""

import traceback
from collections.abc import Callable
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from ...core.quiet import errors_only
from ...core.randomness import random_state_kept
from ..policies.from_config import models_of_config


def trial_models(config: AlgorithmConfig, builder: Callable[..., None]) -> dict[str, Any]:
    """Only the errors from inside `builder` count. After any other, there are no models.

    The environment may be set later, be left to Tune's search, or start only on a worker.
    """
    try:
        with errors_only("zoo"), errors_only("ray"), random_state_kept():
            return models_of_config(config)
    except Exception as error:
        frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        if any(frame.f_code is builder.__code__ for frame in frames):
            raise
        return {}
