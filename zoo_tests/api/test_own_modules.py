"""`weights=`, `zoo.transfer` and `zoo.freeze` on an RLModule that a user wrote."""

import numpy as np
import pytest
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.dqn.torch.default_dqn_torch_rl_module import DefaultDQNTorchRLModule
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn

import zoo
from zoo_tests.helpers import base_config, patient, trained_model_of
from zoo_tests.older_ray.installed import IS_OLDER
from zoo_tests.runs import two_players


class Mine(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        width = self.model_config.get("width", 8)
        self.body = nn.Sequential(nn.Linear(4, width), nn.BatchNorm1d(width), nn.Tanh())
        self.pi, self.vf = nn.Linear(width, self.action_space.n), nn.Linear(width, 1)

    def _forward(self, batch, **kwargs):
        return {"action_dist_inputs": self.pi(self.body(batch["obs"]))}

    def compute_values(self, batch, embeddings=None):
        return self.vf(self.body(batch["obs"]))[:, 0]


class LikeStock(DefaultPPOTorchRLModule):
    pass


class MyDQN(DefaultDQNTorchRLModule):
    pass


def state_of(algorithm):
    return {name: x.clone() for name, x in trained_model_of(algorithm).state_dict().items()}


def moved_by_training(algorithm):
    before = state_of(algorithm)
    algorithm.train()
    after = state_of(algorithm)
    return {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])}


@pytest.mark.skipif(IS_OLDER, reason="Stock RLlib 2.44 samples with a batch norm in training mode.")
def test_it_starts_from_a_checkpoint_and_keeps_its_frozen_layers(build_algo, tmp_path):
    spec = RLModuleSpec(Mine, model_config={"width": 5})
    source = build_algo(base_config("new").rl_module(rl_module_spec=spec))
    source.train()
    source.save(str(tmp_path / "source"))
    config = base_config("new").debugging(seed=1)
    algorithm = build_algo(
        zoo.configure(config, Mine, weights=tmp_path / "source", freeze="body", width=5)
    )
    for copy in (state_of(algorithm), algorithm.env_runner.module.state_dict()):
        torch.testing.assert_close(copy, state_of(source))
    assert moved_by_training(algorithm) == {"pi", "vf"}  # Not even the batch norm's statistics.
    assert zoo.summary(algorithm).trainable == (5 * 2 + 2) + (5 + 1)

    zoo.unfreeze(algorithm)
    zoo.freeze(algorithm, "pi")
    assert moved_by_training(algorithm) == {"body", "vf"}
    algorithm.save(str(tmp_path / "tuned"))
    observation = np.float32([0.1, 0.2, 0, 0])
    assert zoo.load(tmp_path / "tuned").value(observation) == zoo.load(algorithm).value(observation)
    restored = Algorithm.from_checkpoint(str(tmp_path / "tuned"))
    try:
        assert moved_by_training(restored) == {"body", "vf"}
    finally:
        restored.stop()


def test_an_algorithm_that_was_built_without_the_zoo(build_algo):
    algorithm = build_algo(base_config("new").rl_module(rl_module_spec=RLModuleSpec(Mine)))
    theirs = nn.ModuleDict({"trunk": nn.Sequential(nn.Linear(4, 8))})
    report = zoo.transfer(zoo.Source(theirs, rename={"trunk": "body"}), algorithm)
    assert report.loaded == ["body.0"]
    torch.testing.assert_close(algorithm.env_runner.module.body[0].weight, theirs.trunk[0].weight)
    zoo.freeze(algorithm, "body")
    assert moved_by_training(algorithm) == {"pi", "vf"}
    with pytest.raises(ValueError, match=r"Give globs over: body\.0"):
        zoo.freeze(algorithm, "hidden")


def test_beside_a_zoo_model_it_changes_only_if_it_is_named(build_algo):
    config = zoo.configure(two_players("new"), "zoo_fc", module_id="p0")
    algorithm = build_algo(zoo.configure(config, Mine, module_id="p1"))
    zoo.freeze(algorithm, "hidden")
    assert trained_model_of(algorithm, "p1").body[0].weight.requires_grad
    zoo.freeze(algorithm, "body", module_id="p1")
    assert not trained_model_of(algorithm, "p1").body[0].weight.requires_grad


def test_a_subclass_takes_stock_weights_under_their_own_names(build_algo):
    stock = build_algo(base_config("new"))
    config = zoo.configure(
        base_config("new").debugging(seed=1), LikeStock, weights=stock, freeze="encoder"
    )
    algorithm = build_algo(config)
    torch.testing.assert_close(state_of(algorithm), state_of(stock))
    assert moved_by_training(algorithm) == {"pi", "vf"}


def test_target_networks_follow_the_loaded_weights(build_algo):
    def config():
        dqn = base_config("new", algorithm=DQNConfig).reporting(
            min_sample_timesteps_per_iteration=4
        )
        return dqn.training(num_steps_sampled_before_learning_starts=0)

    source = build_algo(zoo.configure(config(), MyDQN))
    source.train()
    algorithm = build_algo(
        zoo.configure(config().debugging(seed=1), MyDQN, weights=source, freeze="encoder")
    )
    for main, target in trained_model_of(algorithm).get_target_network_pairs():
        torch.testing.assert_close(target.state_dict(), main.state_dict())
    torch.testing.assert_close(*(trained_model_of(x).af.state_dict() for x in (algorithm, source)))
    moved = moved_by_training(algorithm)
    assert "af" in moved
    assert "encoder" not in moved


@pytest.mark.full_suite
def test_two_learners_keep_it_frozen(build_algo):
    config = patient(base_config("new").learners(num_learners=2))
    algorithm = build_algo(zoo.configure(config, Mine, freeze="body"))
    before = algorithm.get_weights()["default_policy"]
    algorithm.train()
    after = algorithm.get_weights()["default_policy"]
    assert {name[:2] for name in before if np.any(before[name] != after[name])} == {"pi", "vf"}


@pytest.mark.parametrize(
    ("route", "keywords", "message"),
    [
        ("new", {"freeze": "bdy"}, "matches no layer"),
        ("new", {"freeze": "*"}, "nothing to train"),
        ("new", {"freez": "body"}, "Did you mean 'freeze'"),
        ("new", {"normalize_values": True}, "would do nothing for Mine"),
        ("old", {}, "only RLlib's default stack"),
    ],
)
def test_mistakes_are_named_before_the_build(route, keywords, message):
    with pytest.raises(ValueError, match=message):
        zoo.configure(base_config(route), Mine, **keywords).validate()
