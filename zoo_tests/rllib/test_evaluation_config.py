"""Evaluation that samples in another way than training does."""

import pytest
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.env.multi_agent_env import make_multi_agent
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

import zoo
from zoo_tests.helpers import base_config
from zoo_tests.runs import PREVIOUS

ALONE = {"env": "CartPole-v1", "policies": {"default_policy"}}
GAME = {
    "env": "two poles",
    "policies": {"default_policy", "rival"},
    "policy_mapping_fn": lambda agent, *_, **__: "rival" if agent else "default_policy",
}


class OwnRunner(SingleAgentEnvRunner):
    pass


@pytest.mark.parametrize(
    ("training", "evaluation"),
    [
        (ALONE, GAME),
        (GAME, ALONE),
        (ALONE, {"env_runner_cls": OwnRunner}),
        (ALONE, {"_env_to_module_connector": lambda *_: MeanStdFilter()}),
        (ALONE, PPOConfig().environment("CartPole-v1").evaluation(evaluation_interval=1)),
    ],
    ids=["in a game", "alone", "own runner", "own connector", "a whole config"],
)
def test_it_plays_the_zoos_model(build_algo, training, evaluation):
    tune.register_env("two poles", lambda _: make_multi_agent("CartPole-v1")({"num_agents": 2}))
    config = base_config("new").update_from_dict(training)
    config.evaluation(evaluation_interval=1, evaluation_duration=1, evaluation_config=evaluation)
    algorithm = build_algo(zoo.configure(config, "zoo_lstm", lstm_cell_size=3, **PREVIOUS))
    assert algorithm.train()["evaluation"]["env_runners"]["episode_len_mean"] > 1
    module = algorithm.eval_env_runner.module
    module = module["default_policy"] if algorithm.evaluation_config.is_multi_agent else module
    assert module.policy_head.in_features == 3
