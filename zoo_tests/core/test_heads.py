"""A network's own heads."""

import pytest
import torch
from gymnasium.spaces import Discrete
from ray.rllib.algorithms.sac import SACConfig
from torch import nn

import zoo
from zoo_tests.cases import CASES, floats
from zoo_tests.helpers import STACKS, assert_trained, noise_config, trained_model_of, weights_of
from zoo_tests.runs import SCALED, off_policy

pytestmark = pytest.mark.usefixtures("own_registry")


class DeepHeads(zoo.FreezableFC):
    def make_policy_head(self, in_features, num_outputs):
        self.seen = self.inputs.action_space
        return nn.Sequential(nn.Linear(in_features, 7), nn.Tanh(), nn.Linear(7, num_outputs))

    def make_value_head(self, in_features, num_outputs):
        return nn.Sequential(nn.Linear(in_features, 5), nn.Tanh(), nn.Linear(5, num_outputs))


@pytest.mark.parametrize("stack", STACKS)
def test_they_train_under_a_mask_and_act(build_algo, stack):
    zoo.register("deep", DeepHeads)
    case = CASES["vector and mask"]
    algorithm = build_algo(zoo.configure(noise_config(stack, case), "deep", fcnet_hiddens=[4]))
    before = weights_of(algorithm)
    algorithm.train()
    assert_trained(before, weights_of(algorithm))
    assert before["policy_head.2.weight"].shape == (3, 7)
    assert before["value_head.2.weight"].shape == (1, 5)
    assert trained_model_of(algorithm).zoo_policy.network.seen == case.action_space
    assert zoo.load(algorithm).act({"observations": [0] * 12, "action_mask": [0, 1, 0]}) == 1


def test_they_keep_the_contract_and_stay_out_of_hidden():
    zoo.register("deep", DeepHeads)
    zoo.testing.assert_contract("deep", *CASES["vector and mask"][1:], fcnet_hiddens=[4])
    module = zoo.build("deep", floats(2), Discrete(3), freeze="hidden")
    free = {name.split(".")[0] for name, x in module.named_parameters() if x.requires_grad}
    assert free == {"policy_head", "value_head"}


def test_both_of_sacs_critics_get_one(build_algo):
    zoo.register("deep", DeepHeads)
    algorithm = build_algo(zoo.configure(off_policy(SACConfig, SCALED), "deep", fcnet_hiddens=[4]))
    algorithm.train()
    module = trained_model_of(algorithm)
    assert module.value_head[0].out_features == module.twin_value_head[0].out_features == 5


@pytest.mark.parametrize("method", ["make_policy_head", "make_value_head"])
def test_one_of_the_wrong_size_is_refused(method):
    def make(self, in_features, num_outputs):
        return nn.Linear(in_features, num_outputs + 1)

    make.__name__ = method
    zoo.register("wide", type("Wide", (zoo.FreezableFC,), {method: make}))
    with pytest.raises(ValueError, match=rf"Wide.{method} must turn .* \[2, 256\] into"):
        zoo.build("wide", floats(2), Discrete(3))


def test_the_default_ones_start_near_zero():
    module = zoo.build("zoo_fc", floats(2), Discrete(3))
    for head in (module.policy_head, module.value_head):
        torch.testing.assert_close(head.weight.norm(dim=1), torch.full([len(head.bias)], 0.01))
