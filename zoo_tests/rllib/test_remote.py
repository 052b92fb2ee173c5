"""Models in other processes: env runners, learners and Tune trials."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from ray import tune
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.env.multi_agent_env import MultiAgentEnv

import zoo
from zoo_tests.cases import CASES
from zoo_tests.helpers import (
    assert_trained,
    base_config,
    noise_config,
    patient,
    small,
    use,
    weights_of,
)

MASKED = CASES["memory and mask"]


@pytest.mark.one_in(2)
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


LEVELS = {"low": 0.0, "high": 100.0}


class Levels(MultiAgentEnv):
    """Each agent observes numbers near its own level."""

    def __init__(self, config=None):
        super().__init__()
        self.agents = self.possible_agents = [*LEVELS]
        self.observation_spaces = dict.fromkeys(LEVELS, Box(-1e3, 1e3, (1,)))
        self.action_spaces = dict.fromkeys(LEVELS, Discrete(2))

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.observe(), {}

    def step(self, actions):
        self.time += 1
        return self.observe(), dict.fromkeys(LEVELS, 1.0), {"__all__": self.time == 8}, {}, {}

    def observe(self):
        return {agent: np.float32([level + self.time % 2]) for agent, level in LEVELS.items()}


def reverse_the_second_learners_modules(learner):
    """RLlib lists a batch's modules in the order of a set, which differs between processes."""

    class Reorder(ConnectorV2):
        def __call__(self, *, batch, **kwargs):
            return dict(sorted(batch.items(), reverse=bool(torch.distributed.get_rank())))

    learner._learner_connector.append(Reorder())


@pytest.mark.parametrize(
    "algorithm", [PPOConfig, pytest.param(APPOConfig, marks=pytest.mark.full_suite)]
)
def test_two_learners_do_not_mix_up_two_policies(build_algo, algorithm):
    config = patient(base_config("new", Levels, algorithm)).learners(num_learners=2)
    config.multi_agent(policies=set(LEVELS), policy_mapping_fn=lambda agent, *_, **__: agent)
    zoo.configure(config, "zoo_fc", fcnet_hiddens=[4], normalize_observations=True)
    built = build_algo(config)
    built.learner_group.foreach_learner(reverse_the_second_learners_modules)
    for _ in range(40):  # APPO's first iterations only sample.
        if built.train().get("learners", {}).keys() >= LEVELS.keys():
            break
    results = built.learner_group.foreach_learner(
        lambda learner: {key: learner.module[key].get_state() for key in LEVELS}
    )
    first, second = (result.get() for result in results)
    for agent, level in LEVELS.items():
        mean = first[agent]["normalizer.observation.running_mean"]
        assert mean == pytest.approx(level + 0.5, abs=0.2)
    if algorithm is PPOConfig:  # APPO's learners go on while they are asked.
        np.testing.assert_equal(first, second)
