"""`normalize_observations` under real algorithms."""

import numpy as np
import pytest
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.env.multi_agent_env import make_multi_agent

import zoo
from zoo.cli import main
from zoo.rllib.common.algorithms import ALGORITHMS
from zoo.rllib.policies.copies import wait_for_learners
from zoo_tests.acting.test_onnx import assert_matches_torch
from zoo_tests.envs import Prices
from zoo_tests.helpers import ROUTES, STACKS, base_config, small, use, weights_of
from zoo_tests.offline import imitating, record_steps
from zoo_tests.rllib.test_algorithms import greedy_return, replaying

OPTIONS = {"fcnet_hiddens": [32], "normalize_observations": True}


def statistics_in(weights):
    return {name: x for name, x in weights.items() if name.startswith("normalizer.")}


def config_of(name, route, folder):
    if name in ("BC", "MARWIL"):
        return imitating(name, record_steps(Prices(), lambda env: env.best, folder), Prices)
    if name in ("DQN", "SAC"):
        return replaying(ALGORITHMS[name], Prices)
    return base_config(route, Prices, ALGORITHMS[name]).training(lr=1e-2)


def trains_to(algorithm, goal, iterations):
    return any(
        algorithm.train() and greedy_return(algorithm, Prices()) >= goal for _ in range(iterations)
    )


@pytest.mark.one_in(3)
@pytest.mark.parametrize(
    ("name", "route"),
    [("PPO", "string"), *((name, "new") for name in ("PPO", "IMPALA", "DQN", "SAC", "MARWIL"))],
)
def test_each_kind_of_algorithm_learns_from_badly_scaled_entries(build_algo, tmp_path, name, route):
    algorithm = build_algo(use(config_of(name, route, tmp_path), route, "zoo_masked", **OPTIONS))
    assert greedy_return(algorithm, Prices()) < 0.6
    assert trains_to(algorithm, 0.9, iterations=150)


def test_without_it_the_same_run_stays_near_chance(build_algo):
    config = zoo.configure(config_of("PPO", "new", None), "zoo_masked", fcnet_hiddens=[32])
    assert not trains_to(build_algo(config), 0.65, iterations=30)


@pytest.mark.parametrize("route", ROUTES)
def test_padding_does_not_count(build_algo, route):
    config = base_config(route, Prices, length=3)
    algorithm = build_algo(use(config, route, "zoo_gru", max_seq_len=5, **small("zoo_gru")))
    algorithm.train()
    weights = weights_of(algorithm)
    np.testing.assert_allclose(weights["normalizer.price.running_mean"], 1e6, atol=50)
    np.testing.assert_allclose(weights["normalizer.price.running_std"], 100, rtol=0.3)


def test_nor_does_the_padding_of_several_agents_under_impala(build_algo):
    config = base_config("old", make_multi_agent(Prices), ALGORITHMS["IMPALA"], num_agents=2)
    algorithm = build_algo(zoo.configure(config, "zoo_masked", **OPTIONS))
    assert any(algorithm.train()["num_env_steps_trained"] for _ in range(100))
    mean = weights_of(algorithm)["normalizer.price.running_mean"]
    np.testing.assert_allclose(mean, 1e6, atol=50)


@pytest.mark.one_in(2)
@pytest.mark.parametrize("stack", STACKS)
def test_they_reach_checkpoints_agents_and_onnx_and_stay_in_evaluation(build_algo, tmp_path, stack):
    config = base_config(stack, Prices).evaluation(evaluation_interval=9, evaluation_duration=3)
    algorithm = build_algo(zoo.configure(config, "zoo_masked", **OPTIONS))
    algorithm.train(), algorithm.train()
    trained = statistics_in(weights_of(algorithm))
    algorithm.evaluate()
    algorithm.save(str(tmp_path / "run"))
    restored = Algorithm.from_checkpoint(str(tmp_path / "run"))
    for weights in (weights_of(algorithm), weights_of(restored)):
        np.testing.assert_equal(statistics_in(weights), trained)
    restored.train()
    assert weights_of(restored)["normalizer.price.count"] > trained["normalizer.price.count"]
    restored.stop()

    observations = [Prices().reset(seed=seed)[0] for seed in range(40)]
    actions = [
        [zoo.load(x).act(one) for one in observations[:9]] for x in (algorithm, tmp_path / "run")
    ]
    assert actions[0] == actions[1]
    assert main(["export", str(tmp_path / "run"), "--out", str(tmp_path / "policy.onnx")]) == 0
    assert_matches_torch(tmp_path / "run", tmp_path / "policy.onnx", [(observations, None)])


def test_fine_tuning_the_heads_keeps_the_sources(build_algo):
    source = build_algo(zoo.configure(base_config("old", Prices), "zoo_masked", **OPTIONS))
    source.train()
    config = base_config("new", Prices)
    tuned = build_algo(
        zoo.configure(config, "zoo_masked", weights=source, freeze="hidden", **OPTIONS)
    )
    tuned.train()
    wait_for_learners(tuned)
    np.testing.assert_equal(statistics_in(weights_of(tuned)), statistics_in(weights_of(source)))


def test_tensorflow_is_refused():
    with pytest.raises(ValueError, match="for torch models only"):
        zoo.configure(base_config("tf2"), "zoo_fc", normalize_observations=True).validate()
