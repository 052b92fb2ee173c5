import numpy as np
import pytest
import torch
from gymnasium.spaces import Dict, Discrete, MultiDiscrete, Tuple, flatten
from ray.rllib.models.catalog import MODEL_DEFAULTS
from ray.rllib.models.torch.fcnet import FullyConnectedNetwork

import zoo
from zoo_tests.cases import floats, pixels
from zoo_tests.helpers import INTERFACES, assert_close, build_as, count_parameters, outputs_of


@pytest.mark.parametrize("interface", INTERFACES)
def test_parameter_counts(interface):
    model = build_as(interface, "zoo_fc", floats(7), Discrete(5), freeze="hidden")
    assert count_parameters(model) == 137_222
    assert count_parameters(model, trainable=True) == 1_542


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"vf_share_layers": True},
        {"free_log_std": True},
        {"fcnet_hiddens": [8, 4, 6], "fcnet_activation": "relu"},
        {"fcnet_activation": "swish"},
        {"fcnet_activation": "LeakyReLU"},
        {"fcnet_activation": None},
    ],
    ids=str,
)
def test_equals_rllibs_network(options):
    spaces = floats(7), floats(2)
    config = MODEL_DEFAULTS | {"vf_share_layers": False} | options
    stock = FullyConnectedNetwork(*spaces, 4, config, "stock")
    ours = zoo.build("zoo_fc", *spaces, api="modelv2", **options)
    stock_names = {
        "shared": "_hidden_layers",
        "actor": "_hidden_layers",
        "critic": "_value_branch_separate",
        "policy_head": "_logits",
        "value_head": "_value_branch",
    }
    assert count_parameters(ours) == count_parameters(stock)
    for name, layer in ours.named_children():
        # Not strict: stock keeps its free log-stds in a layer of their own. Both start at zero.
        for mine, theirs in zip(
            layer.parameters(), getattr(stock, stock_names[name]).parameters(), strict=False
        ):
            mine.data.copy_(theirs)
    assert_close(outputs_of(ours), outputs_of(stock))


@pytest.mark.parametrize("interface", INTERFACES)
def test_normc_initialisation(interface):
    for name, value in build_as(interface, "zoo_fc", floats(7), Discrete(5)).named_parameters():
        if name.endswith("bias"):
            assert not value.any()
        else:
            assert_close(
                value.norm(dim=1), torch.full([len(value)], 0.01 if "head" in name else 1.0)
            )


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("bias", [-50.0, 50.0])
def test_only_log_stds_are_clamped(interface, bias):
    model = build_as(interface, "zoo_fc", floats(3), Tuple([Discrete(2), floats(2)]))
    model.policy_head.weight.data.zero_()
    model.policy_head.bias.data.fill_(bias)
    assert outputs_of(model).logits[0, 0].tolist() == [bias] * 4 + [np.sign(bias) * 20] * 2


def test_flattens_as_gymnasium_does_and_never_scales():
    parts = {
        "a": Discrete(3, start=4),
        "b": pixels(2, 2, 3),
        "c": MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-3, 9]]),
    }
    space = Dict(parts, seed=0)
    observation = space.sample()
    module = zoo.build("zoo_fc", Dict(list(reversed(parts.items()))), Discrete(2))
    seen = []
    module.actor.layers[0].register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    module.forward_inference({"obs": {k: torch.tensor(v)[None] for k, v in observation.items()}})
    assert seen[0].tolist() == [flatten(space, observation).tolist()]


@pytest.mark.parametrize("name", ["zoo_fc", "zoo_lstm", "zoo_impala"])
@pytest.mark.parametrize(
    "space",
    [floats(128), Dict({"a": pixels(5, 5, 3), "b": Discrete(3, start=2), "c": floats(128)})],
)
def test_every_interface_gives_the_same_numbers(name, space):
    first, *others = (build_as(interface, name, space, Discrete(3)) for interface in INTERFACES)
    for model in others:
        model.load_state_dict(first.state_dict())
        assert_close(outputs_of(model)[:2], outputs_of(first)[:2])


def test_acting_leaves_the_critic_out():
    module = zoo.build("zoo_fc", floats(3), Discrete(2))
    calls = []
    module.critic.register_forward_hook(lambda *_: calls.append(1))
    module.forward_exploration({"obs": torch.zeros(1, 3)})
    assert not calls
