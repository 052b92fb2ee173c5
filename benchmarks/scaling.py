"""The cost of a training pass at ten times the size. Linear growth gives 10 at most."""

from collections.abc import Iterator
from functools import partial

import torch
import tree
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

import zoo

from .images import backward
from .measuring import Ratio, Work, peak_bytes, time_ratios


def run() -> Iterator[Ratio]:
    for label, make, size in [
        ("the batch, `zoo_impala`", _images, 32),
        ("the batch, `zoo_masked`", partial(_masked, actions=10), 512),
        ("the sequence length, `zoo_lstm`", _sequences, 20),
        ("the action count, `zoo_masked`", partial(_masked, 256), 1000),
    ]:
        large, small = make(10 * size), make(size)
        against = f"the size {size}"
        yield Ratio(f"time at ten times {label}", against, time_ratios(large, small, rounds=5))
        yield Ratio(
            f"memory at ten times {label}", against, [peak_bytes(large) / peak_bytes(small)]
        )


def _images(rows: int) -> Work:
    module = zoo.build("zoo_impala", Box(0, 1, (64, 64, 3)), Discrete(5))
    return partial(backward, module, {"obs": torch.rand(rows, 64, 64, 3)})


def _masked(rows: int, actions: int) -> Work:
    space = Dict({"action_mask": MultiBinary(actions), "x": Box(-1, 1, (16,))})
    observation = {"action_mask": torch.randint(2, (rows, actions)), "x": torch.rand(rows, 16)}
    return partial(
        backward, zoo.build("zoo_masked", space, Discrete(actions)), {"obs": observation}
    )


def _sequences(length: int) -> Work:
    module = zoo.build("zoo_lstm", Box(-1, 1, (16,)), Discrete(5))
    state = tree.map_structure(lambda x: torch.stack([x] * 16), module.get_initial_state())
    return partial(backward, module, {"obs": torch.rand(16, length, 16), "state_in": state})
