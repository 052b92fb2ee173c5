"""A setting of RLlib's that bears on the model is acted on, or refused with advice that works."""

import pytest
from ray.rllib.algorithms.bc import BCConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

import zoo
from zoo_tests.cases import CASES
from zoo_tests.helpers import STACKS, base_config, noise_config
from zoo_tests.runs import two_players


@pytest.mark.parametrize(
    ("make", "settings", "message"),
    [
        (PPOConfig, {"observation_filter": "MeanStdFilter"}, "normalize_observations=True"),
        (PPOConfig, {"clip_rewards": True}, "TransformReward"),
        (PPOConfig, {"clip_rewards": 2.0}, "ClipReward"),
        (lambda: two_players("new"), {"clip_rewards": 2.0}, "in the environment's step"),
        (BCConfig, {"clip_rewards": 2.0}, "in the recorded data"),
        (PPOConfig, {"model": {"custom_action_dist": "own"}}, "use the old stack"),
        (SACConfig, {"model": {"custom_action_dist": "own"}}, "Remove it: SAC draws"),
        (DQNConfig, {"_model_config": {"custom_action_dist": "own"}}, "Remove it: DQN draws"),
        (BCConfig, {"model": {"custom_action_dist": "own"}}, "action_distribution='beta'"),
        (DQNConfig, {"hiddens": [8]}, "ignores hiddens"),
        (SACConfig, {"q_model_config": {"fcnet_hiddens": [8]}}, "ignores q_model_config"),
        (PPOConfig, {"_model_config": DefaultModelConfig(log_std_clip_param=2)}, "log_std_clip"),
        (PPOConfig, {"_model_config": {"fcnet_bias_initializer": "zeros_"}}, "zoo eject"),
        (PPOConfig, {"_model_config": {"head_fcnet_hiddens": [8]}}, "head_fcnet_hiddens"),
        (lambda: base_config("old"), {"model": {"post_fcnet_hiddens": [8]}}, "post_fcnet_hiddens"),
        (lambda: base_config("old"), {"model": {"log_std_clip_param": 2.0}}, "log_std_clip"),
    ],
)
def test_what_nothing_would_read(make, settings, message):
    with pytest.raises(ValueError, match=message):
        zoo.configure(make().update_from_dict(settings), "zoo_fc").get_state()
    zoo.configure(make(), "zoo_fc").get_state()


@pytest.mark.parametrize("stack", STACKS)
def test_what_another_model_may_read_stays(stack):
    config = two_players(stack).training(model={"log_std_clip_param": 2.0})
    assert (
        zoo.configure(config, "zoo_fc", module_id="p0").to_dict()["model"]["log_std_clip_param"]
        == 2
    )


def test_a_whole_number_clips_the_old_stacks_rewards(build_algo):
    config = noise_config("old", CASES["memory and mask"]).environment(clip_rewards=1)
    batch = build_algo(zoo.configure(config, "zoo_fc", fcnet_hiddens=[4])).env_runner.sample()
    assert abs(batch["default_policy"]["rewards"]).max() == 1


@pytest.mark.parametrize("exploration", [{"type": "EpsilonGreedy"}, {"random_timesteps": 10}])
def test_exploration_that_would_pass_over_the_mask(build_algo, exploration):
    config = noise_config("old", CASES["memory and mask"]).env_runners(
        exploration_config=exploration
    )
    with pytest.raises(ValueError, match="draws random actions"):
        build_algo(zoo.configure(config, "zoo_fc", fcnet_hiddens=[4]))
