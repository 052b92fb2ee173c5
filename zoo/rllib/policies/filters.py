"""Reads the statistics of RLlib's observation filter, and hands them back, on either stack."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from ray.rllib.utils.filter import RunningStat

from ...weights.snapshot import Filter
from ..common.versions import SUM_OF_SQUARES
from .older_ray import filter_deviation
from .pickles import decode_array


def read_filter(state: Mapping[str, Any], *keys: str) -> Filter:
    stored = {
        key: decode_array(value) if isinstance(value, str) else value
        for key, value in state["running_stats"][0].items()
    }
    count, mean = stored["num_pushes"], stored["mean_array"]
    if "std_array" in stored:
        std = filter_deviation(count, mean, stored["std_array"])
    else:
        std = np.sqrt(np.float32(stored["sum_sq_diff_array"] / max(count - 1, 1)))
    mean, std = (np.ravel(array).astype(np.float64) for array in (mean, std))
    centres, scales, clip = (state[key] for key in keys)
    return Filter(count, mean, std, centres, scales, None if clip == np.inf else clip)


def set_statistics(rllib_filter: Any, trained: Filter) -> None:
    statistics = RunningStat(rllib_filter.running_stats.shape)
    statistics.num_pushes = trained.count
    statistics.mean_array[...] = trained.mean.reshape(statistics.shape)
    squares = trained.std**2 * max(trained.count - 1, 0)
    getattr(statistics, SUM_OF_SQUARES)[...] = squares.reshape(statistics.shape)
    rllib_filter.running_stats = statistics
    rllib_filter.reset_buffer()
