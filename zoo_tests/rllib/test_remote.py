"""Models in other processes: env runners, learners and Tune trials."""

import numpy as np
import pytest
from ray import tune
from ray.rllib.callbacks.callbacks import RLlibCallback

import zoo
from zoo_tests.cases import CASES
from zoo_tests.helpers import assert_trained, base_config, noise_config, small, use, weights_of

MASKED = CASES["memory and mask"]


def test_two_env_runners_and_two_learners(build_algo):
    config = noise_config("new", MASKED).env_runners(num_env_runners=2).learners(num_learners=2)
    # Else an illegal action would only restart its runner.
    config.fault_tolerance(restart_failed_env_runners=False)
    options = {"lstm_use_prev_action": True, "max_seq_len": 4, "freeze": "actor.mlp"}
    options |= small("zoo_lstm") | {"normalize_observations": True}
    algorithm = build_algo(zoo.configure(config, "zoo_lstm", **options))
    before = weights_of(algorithm)
    for _ in range(2):
        algorithm.train()
    after = weights_of(algorithm)

    for name in [name for name in before if name.startswith("actor.mlp")]:
        np.testing.assert_array_equal(before.pop(name), after[name])
    assert_trained(before, after)
    learners = algorithm.learner_group.foreach_learner(
        lambda learner: learner.module["default_policy"].get_state()
    )
    runners = algorithm.env_runner_group.foreach_env_runner(
        lambda runner: runner.module.get_state(), local_env_runner=False
    )
    copies = [result.get() for result in learners] + runners
    assert len(copies) == 4
    for weights in copies:
        np.testing.assert_equal(weights, after)


@pytest.mark.one_in(2)
@pytest.mark.parametrize("route", ["string", "old"])
def test_old_stack_on_a_remote_env_runner(build_algo, route):
    config = noise_config(route, MASKED).env_runners(num_env_runners=1)
    config.fault_tolerance(restart_failed_env_runners=False)
    algorithm = build_algo(use(config, route, "zoo_lstm", lstm_cell_size=7))
    assert algorithm.train()["num_env_steps_sampled_lifetime"] == 64
    assert algorithm.env_runner_group.foreach_env_runner(
        lambda runner: runner.get_policy().model.actor.lstm.hidden_size, local_env_runner=False
    ) == [7]


class ReportFeatures(RLlibCallback):
    def on_train_result(self, *, algorithm, result, **kwargs):
        result["features"] = weights_of(algorithm)["policy_head.weight"].shape[1]


PLAIN_DICT = {
    "callbacks": ReportFeatures,
    "env": "CartPole-v1",
    "enable_rl_module_and_learner": False,
    "enable_env_runner_and_connector_v2": False,
    "num_env_runners": 0,
    "train_batch_size": 128,
    "num_epochs": 1,
    "model": {
        "custom_model": "zoo_lstm",
        "custom_model_config": {"lstm_cell_size": tune.grid_search([7])},
    },
}


@pytest.mark.one_in(2)
@pytest.mark.parametrize(
    "param_space",
    [
        PLAIN_DICT,
        zoo.configure(
            base_config("new")
            .callbacks(ReportFeatures)
            .rl_module(model_config={"lstm_cell_size": tune.grid_search([7])}),
            "zoo_lstm",
        ),
    ],
    ids=["plain dict", "configured"],
)
def test_under_tune(ray_cluster, tmp_path, param_space):
    run_config = tune.RunConfig(stop={"training_iteration": 1}, storage_path=tmp_path, verbose=0)
    [result] = tune.Tuner("PPO", param_space=param_space, run_config=run_config).fit()
    assert result.error is None
    assert result.metrics["features"] == 7
