"""`zoo.configure` tries a user's ModelV2 on input from its space, and names its faults."""

import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete

import zoo
from zoo.rllib.config.configured import applied
from zoo_tests.cases import flags, floats
from zoo_tests.helpers import module_of
from zoo_tests.runs import config_for

from .models import Plain, TwoLSTMs

POSITIVE = Box(1, 5, (3,))


def configured(model, space):
    return applied(zoo.configure(config_for("new", (space, Discrete(2))), model))


def requiring(test, base=Plain):
    class Strict(base):
        def forward(self, input_dict, state, seq_lens):
            assert test(input_dict["obs"]), "not what it expects"
            return super().forward(input_dict, state, seq_lens)

    return Strict


@pytest.mark.parametrize(
    ("space", "test"),
    [
        (POSITIVE, lambda obs: (obs >= 1).all()),
        (floats(3), lambda obs: obs.norm(dim=1).all()),
        (Discrete(3, start=4), lambda obs: (obs.sum(1) == 1).all()),
        (Dict(action_mask=flags(2), x=floats(1)), lambda obs: obs["action_mask"].any(1).all()),
    ],
)
def test_a_model_need_not_take_zeros(caplog, space, test):
    module = module_of(configured(requiring(test), space), (space, Discrete(2)))
    assert module.feeder.try_out(module.model).logits.shape == (32, 2)
    assert "Strict" not in caplog.text


def test_a_model_that_takes_only_part_of_its_space_is_named_and_still_runs(caplog):
    space = Box(-9, 9, (3,))
    module = module_of(configured(requiring(lambda x: (x >= 0).all()), space), (space, Discrete(2)))
    assert "Strict.forward() failed" in caplog.text
    assert "narrow its observation space" in caplog.text
    assert module.forward_inference({"obs": torch.ones(4, 3)})["action_dist_inputs"].shape == (4, 2)


class TwoValues(Plain):
    def value_function(self):
        return self.features[:, :2]


class Squeezes(Plain):
    def forward(self, *arguments):
        return super().forward(*arguments)[0].squeeze(), []


class BrokenLoss(Plain):
    def custom_loss(self, policy_loss, loss_inputs):
        return [policy_loss[0] + self.penalty]


class Divides(TwoLSTMs):
    def forward(self, input_dict, state, seq_lens):
        input_dict["obs_flat"] = input_dict["obs"] / input_dict["obs"].sum(1, keepdim=True)
        return super().forward(input_dict, state, seq_lens)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (requiring(lambda x: False), r"forward\(\) failed .* its observation space.*not what it"),
        (TwoValues, r"TwoValues.value_function\(\) failed .* shape \[32, 2\]"),
        (Squeezes, r"Squeezes.forward\(\) failed .* batch size of 1,"),
        (BrokenLoss, r"BrokenLoss.custom_loss\(\) failed .* 'penalty'"),
        (requiring(lambda x: x.all(), TwoLSTMs), "zeros with which RLlib pads.*not what it"),
        (Divides, "Divides gives NaN for the zeros with which RLlib pads"),
    ],
)
def test_a_fault_is_named_before_the_build(model, words):
    with pytest.raises(ValueError, match=words):
        configured(model, POSITIVE)


def test_it_trains_in_a_torch_without_the_distributed_package(monkeypatch):
    module = module_of(configured(Plain, POSITIVE), (POSITIVE, Discrete(2)))
    batch = {"obs": torch.ones(4, 3)}
    expected = module.forward_train(batch)["action_dist_inputs"]
    monkeypatch.delattr(torch.distributed, "is_initialized")
    monkeypatch.setattr(torch.distributed, "is_available", lambda: False)
    assert module.forward_train(batch)["action_dist_inputs"].equal(expected)
    assert zoo.check(Plain, POSITIVE, Discrete(2)).ok
