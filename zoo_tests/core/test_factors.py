"""A new distribution is one class."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete, Tuple

import zoo
from zoo.core.distribution import DISTRIBUTIONS
from zoo.core.factors import FactorDistribution
from zoo_tests.cases import Case, floats
from zoo_tests.helpers import assert_trained, noise_config, weights_of


class Laplace(FactorDistribution):
    """Its scale is fixed, so it needs half a Gaussian's outputs."""

    @classmethod
    def num_outputs(cls, size):
        return size

    @classmethod
    def limits(cls, size):
        return [np.inf] * size

    def as_torch(self):
        return torch.distributions.Independent(torch.distributions.Laplace(self.outputs, 0.5), 1)

    def mode(self):
        return self.outputs


@pytest.mark.parametrize(
    ("stack", "actions", "outputs"),
    [("new", floats(3), 3), ("old", Tuple([Discrete(2), floats(3)]), 5)],
)
def test_it_sizes_the_head_trains_and_acts(build_algo, monkeypatch, stack, actions, outputs):
    monkeypatch.setitem(DISTRIBUTIONS, "laplace", Laplace)
    config = noise_config(stack, Case("", floats(2), actions))
    algorithm = build_algo(
        zoo.configure(config, "zoo_fc", fcnet_hiddens=[4], action_distribution="laplace")
    )
    before = weights_of(algorithm)
    algorithm.train()
    assert_trained(before, weights_of(algorithm))
    assert before["policy_head.bias"].shape == (outputs,)
    assert zoo.load(algorithm).act([0, 0]) in actions


def test_an_unknown_name():
    with pytest.raises(ValueError, match="Did you mean 'gaussian'"):
        zoo.build("zoo_fc", floats(2), floats(1), action_distribution="gausian")
