"""Each fast path gives the numbers of the plain one, and steps aside where it could not."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from torch import nn

import zoo
from zoo.rllib.common.versions import set_learner
from zoo_tests.cases import CASES, floats, pixels
from zoo_tests.helpers import assert_close, noise_config, small, trained_model_of, weights_of
from zoo_tests.own_network import Plain


def test_chunks_of_frames_give_the_whole_batchs_outputs_and_gradients():
    module = zoo.build("zoo_impala", pixels(9, 10, 3), Discrete(3), channels=[4])
    batch, results = {"obs": torch.randint(256, (7, 9, 10, 3))}, []
    for size in (3, 7):
        module.shared.resnets[0].chunk_size = size
        values = module.compute_values(batch)
        results.append([values, *torch.autograd.grad(values.sum(), [*module.shared.parameters()])])
    assert_close(*results)


class Dropping(zoo.Network):
    def make_actor(self, inputs):
        return nn.Sequential(Plain(inputs, 64), nn.Dropout())


def test_a_users_dropout_is_off_while_acting_and_never_cached(own_registry):
    zoo.register("dropping", Dropping)
    module = zoo.build("dropping", floats(3), Discrete(2), freeze="hidden")
    batch = {"obs": torch.rand(4, 3)}
    assert_close(module.forward_exploration(batch), module.forward_inference(batch))
    assert module.training
    assert not module.frozen_features(batch)


class Unchanged(PPOTorchLearner):
    """Any learner of a user's own gets no cached features."""


@pytest.mark.parametrize(
    "options", [{"freeze": "hidden"}, {"freeze": "actor", "vf_share_layers": False}]
)
def test_frozen_features_are_found_once_a_batch(build_algo, options):
    weights, rows = [], []
    for learner_class in (PPOTorchLearner, Unchanged):
        config = noise_config("new", CASES["image and vectors"])
        set_learner(config, learner_class=learner_class)
        algorithm = build_algo(
            zoo.configure(config, "zoo_impala", **small("zoo_impala"), **options)
        )
        calls, frozen_tower = [], next(trained_model_of(algorithm).children())
        frozen_tower.register_forward_hook(lambda *x, calls=calls: calls.append(len(x[-1])))
        algorithm.train()
        weights.append(weights_of(algorithm))
        rows.append(sum(calls))
    assert 64 <= rows[0] < 2 * 64 < rows[1]
    for name, array in weights[0].items():
        np.testing.assert_allclose(array, weights[1][name], atol=1e-4, err_msg=name)
