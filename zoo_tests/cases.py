"""Spaces that users bring, each with the model that they would pick."""

from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple


class Case(NamedTuple):
    model: str
    observation_space: Space
    action_space: Space


def floats(*shape):
    return Box(-1, 1, shape)


def pixels(*shape):
    return Box(0, 255, shape, np.uint8)


def flags(*shape, dtype=np.int8):
    return Box(0, 1, shape, dtype)


def masked(observation, mask, key="observation"):
    return Dict({key: observation, "action_mask": mask})


MIXED_ACTIONS = Tuple([Discrete(3), floats(2), Dict({"a": MultiDiscrete([2, 4]), "b": floats(3)})])

CASES = {
    "football": Case("zoo_impala", pixels(72, 96, 16), Discrete(19)),
    "float image": Case("zoo_impala", Box(0, 1, (64, 64, 3)), floats(8)),
    "image and vectors": Case(
        "zoo_impala",
        Dict(
            {
                "camera": floats(3, 32, 32),
                "lidar": floats(100),
                "speed": floats(1),
                "action_mask": flags(5),
            }
        ),
        Discrete(5),
    ),
    "narrow image": Case(
        "zoo_impala", masked(floats(16, 8, 1), flags(17, dtype=np.int64), "real_obs"), Discrete(17)
    ),
    "memory and mask": Case(
        "zoo_lstm", masked(floats(16), flags(5, dtype=np.float32)), Discrete(5)
    ),
    "memory and discretes": Case("zoo_lstm", Discrete(4), MultiDiscrete([6, 7])),
    "vector and mask": Case(
        "zoo_masked", masked(floats(12), flags(3), "observations"), Discrete(3)
    ),
    "board": Case("zoo_masked", masked(flags(3, 3, 2), flags(9)), Discrete(9)),
    "nested": Case(
        "zoo_masked",
        masked(Dict({"phase": Discrete(5), "grid": floats(10, 10)}), flags(4)),
        Discrete(4),
    ),
    "flat mask of components": Case(
        "zoo_masked", masked(floats(4), flags(185)), MultiDiscrete([15, 85, 85])
    ),
    "few of many actions": Case("zoo_masked", masked(floats(4), flags(1400)), Discrete(1400)),
    "matrix": Case("zoo_fc", floats(10, 5), Discrete(2)),
    # More of the same kinds.
    "every kind of part": Case(
        "zoo_fc",
        Tuple(
            [
                Discrete(3, start=-1),
                MultiDiscrete([[2, 3], [4, 2]], start=[[5, 5], [-2, 0]]),
                Dict({"bits": MultiBinary([2, 3]), "scalar": Box(0, 1, ()), "one": Discrete(1)}),
                Tuple([Box(-5, 5, (2,), t) for t in (np.float16, np.float64, np.int16, np.int64)]),
                Tuple([flags(2, dtype=t) for t in (bool, np.uint16, np.uint32, np.uint64)]),
            ]
        ),
        MIXED_ACTIONS,
    ),
    "offset": Case("zoo_lstm", Discrete(4, start=7), floats(2)),
    "scalar": Case("zoo_fc", Box(0, 1, ()), floats(1)),
    "memory and mixed actions": Case("zoo_lstm", MultiDiscrete([3, 2]), MIXED_ACTIONS),
    "memory and image": Case(
        "zoo_lstm", masked(Tuple([pixels(9, 10, 3), floats(2, 2)]), flags(4)), Discrete(4)
    ),
    "several images": Case(
        "zoo_impala",
        Dict({"map": floats(5, 7), "frames": pixels(2, 6, 6, 3), "pixel": floats(1, 1, 1)}),
        Dict({"move": Discrete(3), "turn": floats(1)}),
    ),
    "mask of two axes": Case(
        "zoo_masked", masked(floats(3), flags(3, 4, dtype=bool)), Discrete(12)
    ),
    "mask for each component": Case(
        "zoo_masked",
        masked(floats(3), Tuple([MultiBinary(4), MultiBinary(5)])),
        MultiDiscrete([4, 5]),
    ),
    "mask for each part": Case(
        "zoo_lstm",
        masked(floats(3), Tuple([flags(4), flags(7, dtype=np.float64)])),
        Tuple([Discrete(4), MultiDiscrete([3, 4])]),
    ),
    "mask for the discrete keys": Case(
        "zoo_fc",
        masked(floats(3), Dict({"item": flags(6), "verb": flags(4, dtype=np.uint8)})),
        Dict(verb=Discrete(4), force=floats(2), item=Discrete(6)),
    ),
    "mask of discretes": Case("zoo_masked", masked(floats(3), MultiDiscrete([2] * 5)), Discrete(5)),
    "mask inside": Case("zoo_fc", Tuple([masked(floats(3), flags(5)), Discrete(2)]), Discrete(5)),
    "as long as Atari RAM": Case("zoo_masked", masked(floats(128), flags(128)), Discrete(128)),
}
