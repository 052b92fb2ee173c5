"""A layer says whether it is repeatable, whoever wrote it."""

import pytest
from gymnasium.spaces import Discrete
from torch import nn

import zoo
from zoo.layers import MLP
from zoo_tests.cases import floats
from zoo_tests.own_network import Plain

pytestmark = pytest.mark.usefixtures("own_registry")


class Steady(Plain):
    is_repeatable = True


class Shaky(MLP):
    def forward(self, x):
        return nn.functional.dropout(super().forward(x), training=self.training)


class Boastful(Shaky):
    is_repeatable = True


def module_with(make_tower):
    members = {"make_actor": lambda self, inputs: make_tower(inputs)}
    zoo.register("mine", type("Mine", (zoo.Network,), members))
    return zoo.build("mine", floats(3), Discrete(2), freeze="hidden")


@pytest.mark.parametrize(
    ("make_tower", "is_repeatable"),
    [
        (lambda inputs: MLP(inputs, [4], "relu"), True),
        (lambda inputs: nn.Sequential(Steady(inputs, 4), nn.Linear(4, 4), nn.ReLU()), True),
        (lambda inputs: Plain(inputs, 4), False),
        (lambda inputs: nn.Sequential(Steady(inputs, 4), nn.Dropout()), False),
        (lambda inputs: Shaky(inputs, [4], "relu"), False),
    ],
)
def test_only_a_repeatable_frozen_tower_runs_once_a_batch(make_tower, is_repeatable):
    features = module_with(make_tower).frozen_features({"obs": [[0.0, 1.0, 0.0]]})
    assert set(features) == ({"actor", "critic"} if is_repeatable else set())


def test_a_false_claim_is_refused():
    with pytest.raises(ValueError, match="says is_repeatable = True, but draws random numbers"):
        module_with(lambda inputs: Boastful(inputs, [4], "relu"))
