"""A network's own losses and metrics."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.core.rl_module import RLModuleSpec
from torch import nn

import zoo
from zoo.rllib.classes import module_class_for
from zoo.rllib.common.algorithms import ALGORITHMS
from zoo.rllib.policies.copies import wait_for_learners
from zoo_tests.cases import MIXED_ACTIONS, Case
from zoo_tests.envs import Noise
from zoo_tests.helpers import ROUTES, noise_config, small, use, weights_of
from zoo_tests.older_ray.installed import since
from zoo_tests.rllib.test_algorithms import replaying

CASE = Case("", Box(1, 2, (3,)), Discrete(2))


class Reconstructs:
    def make_extra_head(self, in_features):
        return nn.Linear(in_features, self.inputs.size)

    def extra_losses(self, steps):
        error = self.extra_head(steps.features) - self.inputs.flatten(steps.x)
        return {"reconstruction": error.square().mean(-1)}

    def extra_metrics(self, steps):
        return {"blank": steps.x["observation"][:, 0] == 0, "reward": steps.rewards}


class FC(Reconstructs, zoo.FreezableFC):
    pass


class LSTM(Reconstructs, zoo.SeparateLSTM):
    pass


@pytest.fixture(autouse=True)
def _registered(own_registry):
    zoo.register("my_fc", FC)
    zoo.register("my_lstm", LSTM)


def reported(result):
    if "info" not in result:
        return result.get("learners", {}).get("default_policy", {})
    return result["info"]["learner"].get("default_policy", {}).get("model", {})


def assert_falls(algorithm, iterations=60):
    losses = []
    while len(losses) < 2 or losses[-1] > losses[0] / 4:
        assert (iterations := iterations - 1), losses
        found = reported(algorithm.train())
        if "extra_losses" in found and np.isfinite(found["extra_losses"]["reconstruction"]):
            losses.append(found["extra_losses"]["reconstruction"])
            assert found["extra_metrics"]["blank"] == 0  # Padding would be blank.
    wait_for_learners(algorithm)


@pytest.mark.parametrize("route", ROUTES)
def test_it_falls_and_padding_is_left_out(build_algo, route):
    config = noise_config(route, CASE).training(lr=1e-2)
    assert_falls(build_algo(use(config, route, "my_lstm", max_seq_len=6, **small("my_lstm"))))


LATE = since("2.56", "The first report comes after 20 updates, when most of the fall is over.")


@pytest.mark.parametrize(
    "name", [pytest.param("APPO", marks=LATE), pytest.param("IMPALA", marks=LATE), "DQN", "SAC"]
)
def test_it_falls_under_other_algorithms(build_algo, name):
    algorithm = ALGORITHMS[name]
    if algorithm in (DQNConfig, SACConfig):
        config = replaying(algorithm, Noise, observation_space=CASE[1], action_space=CASE[2])
    else:
        config = noise_config("new", CASE, algorithm).training(lr=1e-2)
    assert_falls(build_algo(zoo.configure(config, "my_fc", **small("my_fc"))), iterations=200)


@pytest.mark.parametrize("stack", ["new", "old"])
def test_its_gradient_reaches_the_tower(build_algo, stack):
    """With a policy head of zeros, nothing else can move the actor in the first step."""
    config = noise_config(stack, CASE).training(
        num_epochs=1, minibatch_size=128, train_batch_size=64
    )
    config.training(minibatch_size=64)
    moves = {}
    for name in ("my_fc", "zoo_fc"):
        algorithm = build_algo(zoo.configure(config.copy(False), name, freeze="policy_head"))
        before = weights_of(algorithm)
        before["policy_head.weight"][:] = 0
        module = zoo.build(name, *CASE[1:])
        module.load_state_dict({key: torch.tensor(before[key]) for key in module.state_dict()})
        zoo.transfer(module, algorithm)
        algorithm.train()
        key = "actor.layers.0.weight"
        moves[name] = not np.array_equal(weights_of(algorithm)[key], before[key])
    assert moves == {"my_fc": True, "zoo_fc": False}


class ReadsActions(zoo.SeparateLSTM):
    def extra_metrics(self, steps):
        choice, push, rest = steps.actions
        assert (push.shape[1:], rest["a"].shape[1:]) == ((2,), (2,))
        return {"choice": choice}


@pytest.mark.parametrize("route", ROUTES)
def test_actions_keep_their_structure(build_algo, route):
    zoo.register("mine", ReadsActions)
    config = noise_config(route, Case("", CASE.observation_space, MIXED_ACTIONS))
    algorithm = build_algo(use(config, route, "mine", **small("mine")))
    assert 0.5 < reported(algorithm.train())["extra_metrics"]["choice"] < 1.5


class Broadcasts(FC):
    def extra_losses(self, steps):
        return {"reward": (self.extra_head(steps.features)[:, :1] - steps.rewards).square()}


def test_a_loss_of_the_wrong_shape_is_refused(build_algo):
    zoo.register("mine", Broadcasts)
    algorithm = build_algo(zoo.configure(noise_config("new", CASE), "mine"))
    with pytest.raises(ValueError, match=r"Broadcasts.extra_losses.* one value for each.*'reward'"):
        algorithm.train()


class Detaches(Broadcasts):
    def extra_losses(self, steps):
        return {"length": steps.features.detach().norm(dim=-1)}


class Reports(zoo.FreezableFC):
    extra_metrics = Detaches.extra_losses


def test_a_loss_without_a_gradient_is_refused():
    assert "'length' with no gradient" in str(zoo.check(Detaches, *CASE[1:]))
    assert not zoo.check(Reports, *CASE[1:]).failures


def test_a_spec_alone_warns_that_it_is_left_out(caplog):
    zoo.testing.assert_contract("my_fc", *CASE[1:])
    caplog.clear()
    RLModuleSpec(module_class_for(FC), *CASE[1:], model_config={}).build()
    assert "leave out the extra losses" in caplog.text
