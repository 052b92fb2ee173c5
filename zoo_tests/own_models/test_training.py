"""A user's ModelV2 under the default stack's algorithms."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete
from ray.rllib.algorithms.algorithm import Algorithm

import zoo
from zoo.rllib.common.algorithms import ALGORITHMS, ON_POLICY
from zoo.rllib.policies.copies import wait_for_learners
from zoo_tests.cases import floats
from zoo_tests.envs import Recall
from zoo_tests.helpers import base_config, weights_of
from zoo_tests.runs import MASKED, config_for

from . import models

SPACES = floats(3), Discrete(4)


def moved(algorithm):
    """The parameters that the next few updates change."""
    before = weights_of(algorithm)
    for _ in range(1 if algorithm.config.algo_class.__name__ == "PPO" else 12):
        result = algorithm.train()
    wait_for_learners(algorithm)
    after = weights_of(algorithm)
    names = (name for name in before if not np.array_equal(before[name], after[name]))
    return {name.split(".")[1] for name in names if name.startswith("model.")}, result


def recalls(agent):
    env, total = Recall(), 0
    for seed in range(20):
        agent.reset()
        (observation, _), reward, over = env.reset(seed=seed), 0, False
        while not over:
            observation, reward, over, *_ = env.step(agent.act(observation, reward=reward))
        total += reward
    return total / 20


@pytest.mark.one_in(3)
@pytest.mark.parametrize("name", ON_POLICY)
def test_it_learns_to_remember(build_algo, name):
    config = base_config("new", Recall, ALGORITHMS[name]).training(lr=1e-2)
    config.reporting(min_sample_timesteps_per_iteration=256)
    algorithm = build_algo(zoo.configure(config, models.TwoLSTMs, max_seq_len=4))
    assert recalls(zoo.load(algorithm)) < 0.8
    assert any(algorithm.train() and recalls(zoo.load(algorithm)) == 1 for _ in range(200))


@pytest.mark.parametrize("model", [models.TwoLSTMs, models.LooksBack, models.ReadsPrevious])
def test_training_sees_what_acting_saw(build_algo, model):
    config = config_for("new", (floats(3), floats(2))).training(lr=0)
    algorithm = build_algo(zoo.configure(config, model, max_seq_len=4))
    for _ in range(2):  # The second batch starts inside an episode.
        assert abs(algorithm.train()["learners"]["default_policy"]["mean_kl_loss"]) < 1e-6


@pytest.mark.parametrize("name", ON_POLICY)
def test_its_own_loss_trains_a_layer(build_algo, name):
    config = zoo.configure(config_for("new", SPACES, ALGORITHMS[name]), models.Predicts)
    layers, result = moved(build_algo(config))
    assert layers == {"trunk", "pi", "vf", "gain", "decoder"}
    if name == "PPO":  # The others report now and then.
        assert 0 < result["learners"]["default_policy"]["model"]["error"] < 2


@pytest.mark.one_in(8)
def test_a_remote_runner_and_two_learners(build_algo):
    config = config_for("new", SPACES).env_runners(num_env_runners=1).learners(num_learners=2)
    algorithm = build_algo(zoo.configure(config, models.Predicts, freeze="gain"))
    assert moved(algorithm)[0] == {"trunk", "pi", "vf", "decoder"}


def test_a_frozen_batch_norm_stays_as_it_is(build_algo):
    config = zoo.configure(config_for("new", SPACES), models.Normalised, freeze="trunk")
    algorithm = build_algo(config)
    assert moved(algorithm)[0] == {"pi", "vf", "gain"}
    assert "statistics move" not in str(zoo.summary(algorithm))


def test_a_made_up_step_has_a_finite_loss_under_a_mask_of_infinity(build_algo):
    config = config_for("new", MASKED, ALGORITHMS["IMPALA"])
    algorithm = build_algo(zoo.configure(config, models.MasksWithInfinity))
    assert moved(algorithm)[0] == {"trunk", "pi", "vf", "gain"}
    logits = torch.tensor([[0, -torch.inf], [-torch.inf, -torch.inf]])
    distribution = algorithm.get_module().get_train_action_dist_cls().from_logits(logits)
    assert distribution.logp(torch.tensor([1, 1])).isfinite().all()


def test_freezing_between_iterations(build_algo, tmp_path):
    config = zoo.configure(config_for("new", SPACES), models.Plain, freeze="trunk")
    algorithm = build_algo(config)
    assert moved(algorithm)[0] == {"pi", "vf", "gain"}
    zoo.unfreeze(algorithm)
    zoo.freeze(algorithm, ["pi", "gain"])
    with pytest.raises(ValueError, match="cannot tell which layers"):
        zoo.freeze(algorithm, "hidden")
    assert moved(algorithm)[0] == {"trunk", "vf"}

    algorithm.save(str(tmp_path))
    layers = zoo.summary(tmp_path).sections["default_policy"].layers
    assert {layer.name for layer in layers if layer.trainable} == {"trunk", "vf"}
    restored = Algorithm.from_checkpoint(str(tmp_path))
    np.testing.assert_equal(weights_of(restored), weights_of(algorithm))
    assert moved(restored)[0] == {"trunk", "vf"}
    restored.stop()
