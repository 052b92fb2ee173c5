import pickle
from dataclasses import dataclass

import pytest
import torch
from gymnasium.spaces import Discrete
from torch import nn

import zoo
from zoo.registry import lookup, torch_models
from zoo.rllib.classes import module_class_for
from zoo.rllib.old_stack.catalog import model_class_for
from zoo_tests.cases import CASES, floats
from zoo_tests.helpers import (
    INTERFACES,
    ROUTES,
    assert_trained,
    base_config,
    build_as,
    noise_config,
    run_python,
    use,
    weights_of,
)
from zoo_tests.own_network import Lopsided, Plain

pytestmark = pytest.mark.usefixtures("own_registry")


def test_list_models():
    names = ["zoo_fc", "zoo_gated", "zoo_impala", "zoo_lstm", "zoo_masked"]
    names += [name + "_tf" for name in names]
    names += ["zoo_attention", "zoo_auto", "zoo_cnn", "zoo_gru", "zoo_simba"]
    names += ["zoo_board", "zoo_graph", "zoo_set"]
    assert zoo.list_models() == sorted(names)


@pytest.mark.parametrize("name", torch_models())
def test_the_classes_are_public_and_pickle(name):
    network = lookup(name)
    for cls in (network, module_class_for(network), model_class_for(network, False)):
        assert getattr(zoo, cls.__name__) is cls
        assert pickle.loads(pickle.dumps(cls)) is cls
    if f"{name}_tf" in zoo.list_models():
        assert getattr(zoo.tf, f"{network.__name__}Model") is model_class_for(network, True)
    else:
        with pytest.raises(ValueError, match="torch"):
            zoo.configure(base_config("tf2"), name).validate()


def test_unknown_api():
    with pytest.raises(ValueError, match="Did you mean 'modelv2'"):
        zoo.build("zoo_fc", floats(1), Discrete(2), api="ModelV2")


@pytest.mark.parametrize("interface", INTERFACES)
def test_a_users_network_keeps_the_contract(interface):
    zoo.register("mine", Lopsided)
    assert "mine" in zoo.list_models()
    model = build_as(interface, "mine", *CASES["nested"][1:], size=5, freeze="critic")
    assert (model.policy_head.in_features, model.value_head.in_features) == (5, 11)
    checked = model_class_for(Lopsided, False) if interface == "preprocessed" else "mine"
    zoo.testing.assert_contract(checked, *CASES["nested"][1:], size=5, freeze="critic")


@pytest.mark.parametrize("route", ROUTES)
def test_a_users_network_trains(build_algo, route):
    zoo.register("mine", Lopsided)
    algorithm = build_algo(use(noise_config(route, CASES["nested"]), route, "mine", size=5))
    before = weights_of(algorithm)
    algorithm.train()
    assert_trained(before, weights_of(algorithm))


@pytest.mark.parametrize("name", ["mine", "zoo_fc", "zoo_gru", "zoo_fc_tf"])
def test_a_taken_name_needs_replace(name):
    zoo.register("mine", zoo.SimBa)
    with pytest.raises(ValueError, match=rf"taken by {lookup(name).__name__}.*replace=True"):
        zoo.register(name, Lopsided)
    zoo.register(name, Lopsided, replace=True)
    assert zoo.build(name, floats(3), Discrete(2)).network_class is Lopsided
    with pytest.raises(ValueError, match="no TensorFlow version"):
        zoo.build(name, floats(3), Discrete(2), api="tf")


class Undecorated(Lopsided):
    class Options(Lopsided.Options):
        depth: int = 2


@pytest.mark.parametrize(
    ("name", "network", "error", "message"),
    [
        ("my.net", Lopsided, ValueError, "without a dot"),
        ("mine", nn.Linear, TypeError, "subclass of zoo.Network"),
        ("mine", zoo.FreezableFCModule, TypeError, "subclass of zoo.Network"),
        ("mine", Undecorated, TypeError, "@dataclass"),
    ],
)
def test_what_cannot_be_registered(name, network, error, message):
    with pytest.raises(error, match=message):
        zoo.register(name, network)
    assert name not in zoo.list_models()


class Unflattened(zoo.Network):
    def make_actor(self, inputs):
        tower = Plain(inputs, 4)
        tower.register_forward_hook(lambda _, __, features: features[..., None])
        return tower


class StrayParameter(zoo.FreezableFC):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.temperature = nn.Parameter(torch.ones(1))


class NeedsSize(Lopsided):
    @dataclass(kw_only=True)
    class Options(zoo.Network.Options):
        size: int


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (Unflattened, r"one vector a row.* gave \[2, 4, 1\]"),
        (StrayParameter, r"\['temperature'\].* into a tower"),
        (NeedsSize, "'size' has no default"),
    ],
)
def test_a_faulty_network_fails_at_build(network, message):
    zoo.register("mine", network)
    with pytest.raises(ValueError, match=message):
        zoo.build("mine", floats(3), Discrete(2))


SCRIPT = """
from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import ray
from ray.rllib.models import ModelCatalog
from ray.rllib.models.torch.fcnet import FullyConnectedNetwork

import zoo
from zoo_tests.helpers import base_config, use


class Mine(zoo.FreezableFC):
    @dataclass
    class Options(zoo.FreezableFC.Options):
        fcnet_hiddens: Sequence[int] = (5,)


zoo.register("mine", Mine)
configured = use(base_config("new").env_runners(num_env_runners=1), "new", "mine")
assert not ray.is_initialized()
use(base_config("string"), "string", "mine").build_algo().stop()
ray.shutdown()

configured.build_algo().train()
zoo.register_models()
zoo.register_models()
ModelCatalog.register_custom_model("zoo_cnn", FullyConnectedNetwork)
zoo.register_models()
for name in ("mine", "zoo_lstm", "zoo_cnn"):
    print(type(use(base_config("string"), "string", name).build_algo().get_policy().model).__name__)
"""


@pytest.mark.one_in(2)
@pytest.mark.slow
def test_a_scripts_network_reaches_workers_and_outlives_ray_shutdown():
    built = run_python("-c", SCRIPT).split()[-3:]
    assert built == ["MineModel", "SeparateLSTMModel", "FullyConnectedNetwork"]


def test_a_class_is_no_name():
    with pytest.raises(TypeError, match=r"Give a model's name.* zoo_lstm"):
        zoo.build(zoo.SeparateLSTMModule, floats(1), Discrete(2))
