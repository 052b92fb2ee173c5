"""Real PPO learns what each model is for."""

import pytest

from zoo_tests.envs import Highest, Quadrants, Recall
from zoo_tests.helpers import base_config, use

pytestmark = pytest.mark.parametrize("route", ["new", "string"])


def mean_returns(build_algo, route, env, name, batch, iterations, goal, **options):
    """The mean return of each iteration, up to the first that reaches the goal.

    The first is sampled before any update, and so is the untrained policy's.
    """
    config = base_config(route, env).reporting(metrics_num_episodes_for_smoothing=20)
    config.env_runners(num_envs_per_env_runner=8).training(
        train_batch_size=batch, minibatch_size=128, num_epochs=6, lr=2e-3, lambda_=0.95
    )
    algorithm = build_algo(use(config, route, name, **options))
    returns = []
    while len(returns) < iterations and max(returns, default=0) < goal:
        returns.append(algorithm.train()["env_runners"]["episode_return_mean"])
    return returns


def test_fc_learns_cartpole(build_algo, route):
    returns = mean_returns(build_algo, route, "CartPole-v1", "zoo_fc", 2048, 20, goal=150)
    assert returns[0] < 50
    assert returns[-1] >= 150


@pytest.mark.one_in(2)
def test_lstm_remembers_what_fc_cannot(build_algo, route):
    run = {"batch": 512, "goal": 0.95, "fcnet_hiddens": [32]}
    lstm = mean_returns(build_algo, route, Recall, "zoo_lstm", iterations=30, **run)
    assert lstm[0] < 0.8
    assert lstm[-1] >= 0.95
    fc = mean_returns(build_algo, route, Recall, "zoo_fc", iterations=len(lstm) + 5, **run)
    assert len(fc) == len(lstm) + 5
    assert sum(fc[-5:]) / 5 < 0.7


@pytest.mark.one_in(2)
def test_impala_learns_from_pixels(build_algo, route):
    returns = mean_returns(build_algo, route, Quadrants, "zoo_impala", 256, 30, goal=0.95)
    assert returns[0] < 0.6
    assert returns[-1] >= 0.95


def test_masked_learns_and_takes_no_illegal_action(build_algo, route):
    returns = mean_returns(build_algo, route, Highest, "zoo_masked", 256, 30, goal=0.95)
    assert returns[0] < 0.7
    assert returns[-1] >= 0.95
