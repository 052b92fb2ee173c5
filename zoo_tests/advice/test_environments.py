"""Advice to wrap or redeclare an environment, or to drop a filter. The result has to train."""

from functools import partial

import numpy as np
from gymnasium import wrappers
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, OneOf, Sequence, Text

from zoo.rllib.common.versions import FlattenObservations
from zoo.wrappers import Pad
from zoo_tests.cases import flags, floats, masked, pixels
from zoo_tests.envs import Alarm, Noise
from zoo_tests.helpers import STACKS, with_filter

from .following import advice, each, follow, noise, train


class Choosy(Noise):
    def step(self, action):
        assert action in self.action_space
        return super().step(action)


def converting(route, actions, words, convert, new_space):
    env = partial(Choosy, {"observation_space": floats(3), "action_space": actions})
    fix = {"env": lambda: wrappers.TransformAction(env(), convert, new_space)}
    return advice(train, {words: fix}, route=route, env=env)


CONVERSIONS = [
    (Discrete(3, start=5), "add the offset", lambda action: action + 5, Discrete(3)),
    (
        MultiDiscrete([[2, 3], [4, 2]]),
        "a 1-D MultiDiscrete, and reshape",
        lambda action: action.reshape(2, 2),
        MultiDiscrete([2, 3, 4, 2]),
    ),
    (MultiBinary(3), "MultiDiscrete([2] * 3)", np.int8, MultiDiscrete([2] * 3)),
    (Text(1, charset="ab"), "offer a Discrete", lambda action: "ab"[action], Discrete(2)),
    (Box(0, 4, (2,), np.int32), "in place of a Box", np.int32, MultiDiscrete([5, 5])),
    (floats(2, 2), "a Box of shape (4,)", lambda action: action.reshape(2, 2), floats(4)),
]


@each(
    *(converting("old", *row) for row in CONVERSIONS),
    *(converting("new", *row) for row in CONVERSIONS if isinstance(row[0], Text)),
)
def test_actions(mistake, words, fix, caplog, ray_cluster):
    follow(mistake, words, fix, caplog)


def with_list():
    return noise(Dict({"list": Sequence(Discrete(2)), "x": floats(2)}))


def with_text():
    return noise(Dict({"text": Text(3), "x": floats(2)}))


def with_either():
    return noise(Dict({"either": OneOf([Discrete(2), Discrete(3)]), "x": floats(2)}))


def encoded():
    def encode(observation):
        return observation | {"either": np.float32(observation["either"]) / 2}

    return wrappers.TransformObservation(with_either(), encode, Dict(either=floats(2), x=floats(2)))


def keyed(mask, **actions):
    return partial(noise, masked(floats(3), mask), Dict(**actions))


def entries(stack):
    yield advice(
        train,
        {
            "zoo.wrappers.Pad": {"env": lambda: Pad(with_list(), rows=64)},
            "FilterObservation": {"env": lambda: wrappers.FilterObservation(with_list(), ["x"])},
        },
        route=stack,
        env=with_list,
    )
    yield advice(train, {"TransformObservation": {"env": encoded}}, route=stack, env=with_either)
    yield advice(
        train, {"zoo.wrappers.Pad": {"env": lambda: Pad(with_text())}}, route=stack, env=with_text
    )
    yield advice(
        train,
        {
            "Make the mask a Dict": {
                "env": keyed(Dict(b=flags(2), a=flags(5)), b=Discrete(2), a=Discrete(5))
            },
            "in sorted order": {"env": keyed(flags(7), a=Discrete(5), b=Discrete(2))},
        },
        route=stack,
        env=keyed(flags(7), b=Discrete(2), a=Discrete(5)),
    )


@each(*(table for stack in STACKS for table in entries(stack)))
def test_observations(mistake, words, fix, caplog, ray_cluster):
    follow(mistake, words, fix, caplog)


MASKED = partial(noise, masked(floats(3), flags(4)))
LENIENT = partial(MASKED, strict=False)
ALARM = partial(Alarm, {})
RAM = partial(noise, pixels(128))
filtered = partial(advice, train, before=with_filter)
NORMALIZE = {"normalize_observations=True": {"before": ..., "normalize_observations": True}}


@each(
    *(filtered(NORMALIZE, route=r, env=MASKED) for r in STACKS),
    filtered(NORMALIZE, route="string", env=LENIENT),
    *(filtered(NORMALIZE, route=r, env=ALARM, gate={"key": "alarm", "above": 0}) for r in STACKS),
    filtered(NORMALIZE, route="old", name="zoo_auto", env=partial(noise, Discrete(1000))),
    filtered(
        {"Remove it": {"before": ...}},
        env=MASKED,
        before=partial(with_filter, connector=FlattenObservations),
    ),
    filtered(
        {
            "zoo_impala": {"before": ..., "name": "zoo_impala"},
            "zoo_lstm": {"before": ..., "name": "zoo_lstm"},
        },
        route="old",
        env=partial(noise, pixels(6, 6, 3)),
    ),
    filtered(
        {
            "NormalizeObservation": {
                "before": ...,
                "env": lambda: wrappers.NormalizeObservation(RAM()),
            }
        },
        route="old",
        env=RAM,
    ),
)
def test_filters(mistake, words, fix, caplog, ray_cluster):
    follow(mistake, words, fix, caplog)


def without_preprocessor(config):
    return config.experimental(_disable_preprocessor_api=True)


CONFIGURE = {"zoo.configure": {"route": "old"}}


@each(
    advice(
        train,
        CONFIGURE | {"sorted order": {"env": partial(noise, Dict(a=floats(3), b=floats(2)))}},
        route="string",
        env=partial(noise, Dict(b=floats(2), a=floats(3))),
    ),
    advice(
        train,
        CONFIGURE,
        route="string",
        env=partial(noise, pixels(210, 160, 3)),
        fcnet_hiddens=[2],
    ),
    advice(
        train,
        CONFIGURE | {"_disable_preprocessor_api=True": {"after": without_preprocessor}},
        route="string",
        env=RAM,
    ),
)
def test_the_preprocessor(mistake, words, fix, caplog, ray_cluster):
    follow(mistake, words, fix, caplog)
