"""Reads the statistics of RLlib's observation filter, and hands them back, on either stack."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from ray.rllib.utils.filter import RunningStat

from ...weights.snapshot import Filter


def read_filter(state: Mapping[str, Any], *keys: str) -> Filter:
    statistics = RunningStat.from_state(state["running_stats"][0])
    mean, std = (np.ravel(array).astype(np.float64) for array in (statistics.mean, statistics.std))
    centres, scales, clip = (state[key] for key in keys)
    return Filter(statistics.n, mean, std, centres, scales, None if clip == np.inf else clip)


def set_statistics(rllib_filter: Any, trained: Filter) -> None:
    statistics = RunningStat(rllib_filter.running_stats.shape)
    statistics.num_pushes = trained.count
    statistics.mean_array[...] = trained.mean.reshape(statistics.shape)
    squares = trained.std**2 * max(trained.count - 1, 0)
    statistics.sum_sq_diff_array[...] = squares.reshape(statistics.shape)
    rllib_filter.running_stats = statistics
    rllib_filter.reset_buffer()
