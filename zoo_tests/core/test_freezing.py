import numpy as np
import pytest
from gymnasium.spaces import Discrete

import zoo
from zoo.registry import torch_models
from zoo_tests.cases import CASES, floats
from zoo_tests.helpers import INTERFACES, ROUTES, build_as, noise_config, small, use, weights_of


def layers(model, frozen):
    names = [name for name, p in model.named_parameters() if p.requires_grad != frozen]
    return {name.rpartition(".")[0] for name in names}


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("name", torch_models())
def test_hidden_is_all_but_the_heads(name, interface):
    model = build_as(interface, name, *CASES["narrow image"][1:], freeze="hidden", **small(name))
    assert layers(model, frozen=False) == {"policy_head", "value_head"}


@pytest.mark.parametrize(
    ("freeze", "expected"),
    [
        (["actor.*"], {"actor.layers.0", "actor.layers.1"}),
        ("critic", {"critic.layers.0", "critic.layers.1"}),
        (["*.layers.0", "value_head"], {"actor.layers.0", "critic.layers.0", "value_head"}),
        (["policy_head.bias"], {"policy_head"}),
        ([], set()),
    ],
)
def test_globs(freeze, expected):
    assert layers(zoo.build("zoo_fc", floats(3), Discrete(2), freeze=freeze), True) == expected


def test_a_glob_that_matches_nothing():
    with pytest.raises(
        ValueError, match=r"'shared.\*' matches no layer.*actor.layers.0.*value_head"
    ):
        zoo.build("zoo_fc", floats(3), Discrete(2), freeze=["actor", "shared.*"])


@pytest.mark.parametrize("freeze", ["*", ["hidden", "*_head"]])
def test_nothing_left_to_train(freeze):
    with pytest.raises(ValueError, match=r"nothing to train.*policy_head.*policies_to_train"):
        zoo.build("zoo_fc", floats(3), Discrete(2), freeze=freeze)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", torch_models())
def test_frozen_weights_stay_through_training(build_algo, name, route):
    config = noise_config(route, CASES["narrow image"]).training(grad_clip=1.0)
    algorithm = build_algo(use(config, route, name, freeze="hidden", **small(name)))
    before = weights_of(algorithm)
    algorithm.train()
    for key, value in weights_of(algorithm).items():
        assert np.array_equal(value, before[key]) != key.startswith(("policy_", "value_")), key
