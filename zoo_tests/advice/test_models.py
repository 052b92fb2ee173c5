"""Advice about names, options, masks, gates and a user's own network. None of it needs Ray."""

from dataclasses import dataclass
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.wrappers import TimeLimit, TransformObservation
from ray.rllib.core.rl_module import RLModuleSpec
from torch import nn

import zoo
from zoo.wrappers import MaskFromEnv, SkipIdle
from zoo_tests.cases import flags, floats, masked, pixels
from zoo_tests.envs import Alarm
from zoo_tests.own_network import Lopsided, Plain
from zoo_tests.runs import VECTOR

from .following import advice, each, follow, noise, play

PAIR = Dict({"a": floats(2), "b": floats(2)})
MASKED = masked(floats(3), flags(4))
LEGAL = Dict({"legal_mask": flags(4), "state": floats(3)})
OPEN = {"above": 0}


def option(key, wrong, fixes, **rest):
    """Advice that changes one keyword of `play`."""
    return advice(play, {words: {key: x} for words, x in fixes.items()}, **{key: wrong}, **rest)


@each(
    option("name", "zoo_lsmt", {"Did you mean 'zoo_lstm'": "zoo_lstm"}),
    option("name", zoo.FreezableFC, {"Give a model's name": "zoo_fc"}),
    option("api", "ModelV2", {"Did you mean 'modelv2'": "modelv2"}),
    advice(
        play,
        {"Use 'zoo_fc'": {"name": "zoo_fc"}, "api='tf'": {"api": "tf"}},
        name="zoo_fc_tf",
        api="modelv2",
    ),
    advice(play, {"mean 'fcnet_hiddens'": {"hiddens": ..., "fcnet_hiddens": [8]}}, hiddens=[8]),
    option("fcnet_activation", "rellu", {"Did you mean 'relu'": "relu"}),
    option("pooling", "avg", {"mean 'average'": "average"}, name="zoo_impala"),
    advice(
        play,
        {"Did you mean 'camera'": {"layout": {"camera": "channels_first"}}},
        name="zoo_impala",
        observations=Dict({"camera": pixels(3, 6, 6)}),
        layout={"cam": "channels_first"},
    ),
    option("name", "zoo_impala", {"zoo_fc suits": "zoo_fc"}),
    option("vf_share_layers", True, {"remove vf_share_layers": ...}, name="zoo_lstm"),
    option("free_log_std", True, {"remove that option": ...}),
    option("freeze", "trunk", {"Give 'hidden'": "hidden", "actor.layers.0": "actor.layers.0"}),
    option("freeze", "*", {"Keep one of these free": ["hidden", "value_head"]}),
    option("critic_keys", ["bb"], {"Did you mean 'b'": ["b"]}, observations=PAIR),
    option("critic_keys", ["a", "b"], {"name fewer entries": ["b"]}, observations=PAIR),
    option(
        "vf_share_layers",
        True,
        {"remove vf_share_layers": ...},
        name="zoo_impala",  # It shares its layers by default.
        observations=Dict({"camera": pixels(6, 6, 3), "secret": floats(2)}),
        critic_keys=["secret"],
    ),
    option(
        "observations",
        Dict({"a": Dict({"b": floats(1)}), "a/b": floats(1)}),
        {"rename one": Dict({"a": Dict({"b": floats(1)}), "c": floats(1)})},
    ),
)
def test_options(mistake, words, fix, caplog):
    follow(mistake, words, fix, caplog)


class InInfo(gymnasium.Wrapper):
    """Moves the mask of `Noise` to the info."""

    def __init__(self, key="action_mask", size=4):
        super().__init__(noise(MASKED))
        self.observation_space, self.key, self.size = floats(3), key, size

    def reset(self, **kwargs):
        return self.split(self.env.reset(**kwargs)[0])

    def step(self, action):
        observation, *result, _ = self.env.step(action)
        observation, info = self.split(observation)
        return observation, *result, info

    def split(self, observation):
        return observation["observation"], {self.key: observation["action_mask"][: self.size]}


def renamed_mask():
    def rename(observation):
        return {"legal_mask": observation["action_mask"], "state": observation["observation"]}

    return TransformObservation(noise(MASKED), rename, LEGAL)


def from_info(*where, **keywords):
    return lambda: MaskFromEnv(InInfo(*where), **keywords)


@each(
    option("observations", floats(3), {"Add that entry": MASKED}, name="zoo_masked"),
    option("env", InInfo, {"MaskFromEnv": from_info()}, name="zoo_masked"),
    advice(
        play, {"set `mask_key`": {"mask_key": "legal_mask"}}, name="zoo_masked", env=renamed_mask
    ),
    advice(
        play,
        {"set mask_key='legal_mask'": {"mask_key": "legal_mask", "env": renamed_mask}},
        observations=LEGAL,  # `renamed_mask` would raise on the first illegal action.
    ),
    option("observations", Dict({"action_mask": flags(4)}), {"Add an entry": MASKED}),
    option(
        "observations",
        masked(floats(3), Discrete(4)),
        {"a MultiBinary": masked(floats(3), MultiBinary(4)), "a Box": MASKED},
    ),
    option(
        "observations",
        MASKED,
        {"Rename": Dict({"flags": flags(4), "state": floats(3)}), "remove that entry": floats(3)},
        actions=floats(2),
    ),
    option(
        "observations",
        masked(floats(3), flags(2, 3)),
        {"needs 5: one for each value": masked(floats(3), flags(5))},
        actions=MultiDiscrete([2, 3]),
    ),
    option(
        "observations",
        masked(floats(3), Tuple([flags(3), flags(2)])),
        {"should hold 2 flags": masked(floats(3), Tuple([flags(2), flags(3)]))},
        actions=Tuple([Discrete(2), Discrete(3)]),
    ),
    option("env", from_info("legal"), {"key=": from_info("legal", key="legal")}),
    option("env", from_info("action_mask", 3), {"need a mask of 4 flags": from_info()}),
    option(
        "env",
        lambda: MaskFromEnv(noise(MASKED)),
        {"leave out MaskFromEnv": partial(noise, MASKED)},
    ),
)
def test_masks(mistake, words, fix, caplog):
    follow(mistake, words, fix, caplog)


def test_one_mask_of_several():
    space = Dict({"mine": MASKED, "theirs": MASKED})
    with pytest.raises(ValueError, match=r"'mine/action_mask'.*Set `mask_key`"):
        zoo.build("zoo_masked", space, Discrete(4))
    agent = zoo.load(zoo.build("zoo_masked", space, Discrete(4), mask_key="mine/action_mask"))
    observation = {
        key: {"observation": np.zeros(3), "action_mask": np.eye(4)[legal]}
        for key, legal in [("mine", 2), ("theirs", 0)]
    }
    assert {agent.act(observation, explore=True) for _ in range(10)} == {2}


def first_is_high(obs):
    return obs[:, 0] > 0.9


def skipping(above=0.5, **keywords):
    return lambda: SkipIdle(TimeLimit(Alarm({}), 1), {"key": "alarm", "above": above}, **keywords)


@each(
    advice(play, {"give it a value": {"gate": OPEN}}, name="zoo_gated"),
    advice(play, {"give `gate` too": {"gate": OPEN}}, idle_action=1),
    option("gate", 0.9, {"{'above': 0.9}": {"above": 0.9}, "a function": first_is_high}),
    option("gate", {"abov": 0}, {"mean 'above'": OPEN, "give a function": first_is_high}),
    option("gate", {"index": 0}, {"a number as 'above'": OPEN | {"index": 0}}),
    option("gate", OPEN | {"key": "a"}, {"leave out 'key'": OPEN}),
    option("gate", OPEN, {"needs a 'key'": OPEN | {"key": "a"}}, observations=PAIR),
    option("gate", OPEN | {"key": "aa"}, {"mean 'a'": OPEN | {"key": "a"}}, observations=PAIR),
    option(
        "gate",
        OPEN | {"index": 5},
        {"one index for each axis": OPEN | {"index": [1, 2]}},
        observations=floats(2, 3),
    ),
    option("gate", lambda obs: obs[0] > 0.9, {"lambda obs: obs[:, 0] > 0.9": first_is_high}),
    option("gate", lambda obs: obs["a"] > 0.9, {"lambda obs: obs[:, 0] > 0.9": first_is_high}),
    advice(play, {"needs `idle_action`": {"idle_action": [0, 0]}}, gate=OPEN, actions=floats(2)),
    option("idle_action", [0], {"environment's units": [7]}, gate=OPEN, actions=Box(5, 9, (1,))),
    advice(
        play,
        {"Take it out": {"critic_keys": ...}, "one of them": {"gate": OPEN | {"key": "a"}}},
        observations=PAIR,
        gate=OPEN | {"key": "b"},
        critic_keys=["b"],
    ),
    option("env", skipping(above=1), {"its threshold": skipping(above=0.5)}),
    option("env", skipping(gamma=99), {"between 0 and 1": skipping(gamma=0.99)}),
)
def test_gates(mistake, words, fix, caplog):
    follow(mistake, words, fix, caplog)


def register(name="mine", network=Lopsided):
    zoo.register(name, network, replace=name == "mine")
    play(name)


def network_of(tower):
    return type("Mine", (zoo.Network,), {"make_actor": lambda _, inputs: tower(inputs, 4)})


class Counting(Plain):
    def forward(self, x, state=None):
        return super().forward(x), state


class CountingFromZero(Counting):
    def initial_state(self):
        return {"count": torch.zeros(1)}


class Scaled(zoo.FreezableFC):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.owner().scale = nn.Parameter(torch.ones(1))

    def owner(self):
        return self


class ScaledInTower(Scaled):
    def owner(self):
        return self.actor


class Undecorated(zoo.FreezableFC):
    class Options(zoo.FreezableFC.Options):
        depth: int = 2


class Decorated(zoo.FreezableFC):
    @dataclass
    class Options(zoo.FreezableFC.Options):
        depth: int = 2


def network(wrong, words, right):
    return advice(register, {words: {"network": right}}, network=wrong)


@each(
    advice(register, {"without a dot": {"name": "my_net"}}, name="my.net"),
    advice(register, {"Choose another": {"name": "my_fc"}}, name="zoo_fc"),
    network(nn.Linear, "subclass of zoo.Network", network_of(Plain)),
    network(zoo.Network, "define make_actor", network_of(Plain)),
    network(network_of(Counting), "needs an initial_state()", network_of(CountingFromZero)),
    network(Scaled, "into a tower", ScaledInTower),
    network(Undecorated, "@dataclass", Decorated),
)
def test_a_network_of_ones_own(mistake, words, fix, caplog, own_registry):
    follow(mistake, words, fix, caplog)


def test_a_choice_of_sharing_in_a_spec(caplog):
    def build(settings):
        return RLModuleSpec(zoo.ImpalaCNNModule, *VECTOR, model_config=settings).build()

    choice = {"vf_share_layers": False}
    follow(
        lambda: build(choice),
        "model_config={'custom_model_config': {'vf_share_layers': ...}}",
        lambda: build(choice | {"custom_model_config": choice}).critic,
        caplog,
    )


def test_values_come_after_a_call():
    model = zoo.build("zoo_fc", *VECTOR, api="modelv2")
    with pytest.raises(RuntimeError, match="call the model"):
        model.value_function()
    model({"obs": torch.zeros(5, 7)})
    assert model.value_function().shape == (5,)
