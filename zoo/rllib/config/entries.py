"""Holds options that name entries of the observation to the environment's spaces."""

import traceback

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from ...core.quiet import errors_only
from ...core.randomness import random_state_kept
from ...core.wiring import Wiring
from ..policies.from_config import models_of_config


def require_entries_fit(config: AlgorithmConfig) -> None:
    """Builds the models once. Only their own errors count: any other is the real build's to raise.

    The environment may be set later, be left to Tune's search, or start only on a worker.
    """
    try:
        with errors_only("zoo"), errors_only("ray"), random_state_kept():
            models_of_config(config)
    except Exception as error:
        frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        if any(frame.f_code is Wiring.__init__.__code__ for frame in frames):
            raise
