"""Advice about the config: another algorithm, stack or framework."""

from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Dict, MultiDiscrete
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig

import zoo
from zoo_tests.cases import MIXED_ACTIONS, floats
from zoo_tests.envs import Alarm
from zoo_tests.helpers import STACKS, base_config, model_of, small
from zoo_tests.own_network import Lopsided
from zoo_tests.runs import PREVIOUS, two_players

from .following import advice, assert_trains, built, config_of, each, follow, noise, train

GATE = {"key": "alarm", "above": 0.5}
ALARM = partial(Alarm, {})
ON_POLICY = {
    "PPO": {"algorithm": PPOConfig},
    "APPO": {"algorithm": APPOConfig},
    "IMPALA": {"algorithm": IMPALAConfig},
}


def training(**settings):
    return lambda config: config.training(**settings)


def framework(name):
    return lambda config: config.framework(name)


@each(
    advice(train, {"the default stack": {"route": "new"}}, route="old", algorithm=DQNConfig),
    advice(train, ON_POLICY, algorithm=SACConfig, env=partial(noise, actions=MIXED_ACTIONS)),
    advice(
        train,
        {"PPO": {"algorithm": PPOConfig}},
        algorithm=DQNConfig,
        env=partial(noise, actions=MultiDiscrete([100, 100])),
    ),
    advice(
        train,
        {"PPO": {"algorithm": PPOConfig}, "SAC": {"algorithm": SACConfig}},
        algorithm=DQNConfig,
        env=partial(noise, Dict(a=floats(2), b=floats(2))),
        critic_keys=["b"],
    ),
    advice(
        train,
        {"num_atoms=1 and noisy=False": {"before": training(num_atoms=1, noisy=False)}},
        algorithm=DQNConfig,
        before=training(num_atoms=51, noisy=True),
    ),
    advice(
        train,
        {"remove vf_share_layers": {"vf_share_layers": ...}},
        name="zoo_impala",  # It shares its layers by default.
        algorithm=SACConfig,
        vf_share_layers=True,
    ),
    *(
        advice(
            train,
            {"from zoo_lstm": {"before": ..., "name": "zoo_lstm", "max_seq_len": 4} | PREVIOUS},
            route=route,
            before=training(model={"use_lstm": True}),
        )
        for route in ("new", "string")
    ),
)
def test_algorithms(mistake, words, fix, caplog, ray_cluster):
    follow(mistake, words, fix, caplog)


def on_the_old_stack(config):
    config.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
    return config.framework("tf2", eager_tracing=False)


@each(
    advice(
        train,
        {
            "api_stack(enable_rl_module_and_learner=False": {"before": on_the_old_stack},
            "framework('torch')": {"before": framework("torch")},
        },
        before=framework("tf2"),
    ),
    advice(train, {"Use 'zoo_fc'": {"name": "zoo_fc"}}, name="zoo_fc_tf"),
    advice(train, {"'tf2'": {"before": framework("tf2")}}, name="zoo_fc_tf", route="old"),
    advice(
        train,
        {"Use 'zoo_fc_tf'": {"name": "zoo_fc_tf"}, "'torch'": {"after": framework("torch")}},
        route="string",
        before=framework("tf"),
    ),
    advice(train, {"Use 'zoo_fc'": {"name": "zoo_fc"}}, name="zoo_fc_tf", route="string"),
    advice(
        train,
        {"zoo.configure(config, name)": {"route": "old"}},
        name="zoo_fc_tf",
        route="string",
        before=framework("tf2"),
    ),
    advice(train, {"with torch": {"route": "old"}}, name="mine", route="tf2"),
)
def test_frameworks(mistake, words, fix, caplog, ray_cluster, own_registry):
    zoo.register("mine", Lopsided)
    follow(mistake, words, fix, caplog)


OPTIONS = small("zoo_lstm") | PREVIOUS


def test_a_copy_that_became_multi_agent(ray_cluster):
    players, single = two_players("new"), zoo.configure(base_config("new"), "zoo_fc")
    config = PPOConfig().update_from_dict(single.to_dict())
    config.environment(players.env, env_config=players.env_config)
    config.multi_agent(policies=players.policies, policy_mapping_fn=players.policy_mapping_fn)
    with pytest.raises(ValueError, match=r"Call zoo\.configure on it again"):
        config.build_algo()
    assert_trains(zoo.configure(config, "zoo_fc"))


@pytest.mark.parametrize("stack", STACKS)
def test_the_config_of_a_built_algorithm(ray_cluster, stack):
    first = zoo.configure(config_of(stack, ALARM), "zoo_lstm", gate=GATE, **OPTIONS)
    with built(first) as algorithm:
        config = algorithm.config
    with pytest.raises(ValueError, match=r"config\.copy\(copy_frozen=False\)"):
        zoo.configure(config, "zoo_gated", gate=GATE)
    assert_trains(zoo.configure(config.copy(copy_frozen=False), "zoo_gated", gate=GATE))


def test_a_dict(ray_cluster):
    settings = {"env": "CartPole-v1", "num_env_runners": 0, "train_batch_size": 128, "seed": 0}
    with pytest.raises(TypeError, match=r"PPOConfig\(\)\.update_from_dict"):
        zoo.configure(settings, "zoo_fc")
    assert_trains(zoo.configure(PPOConfig().update_from_dict(settings), "zoo_fc"))


def test_a_misspelt_policy():
    with pytest.raises(ValueError, match="Did you mean 'p1'"):
        zoo.configure(two_players("new"), "zoo_lstm", module_id="player1").validate()
    assert "lstm" in str(zoo.summary(zoo.configure(two_players("new"), "zoo_lstm", module_id="p1")))


def test_a_summary_needs_spaces():
    config = zoo.configure(PPOConfig(), "zoo_fc", fcnet_hiddens=[])
    with pytest.raises(ValueError, match=r"call config\.environment"):
        zoo.summary(config)
    assert zoo.summary(config.environment("CartPole-v1")).total == (4 * 2 + 2) + (4 + 1)


@pytest.mark.parametrize("actions", [None, floats(2)], ids=["discrete", "box"])
def test_computing_an_action_by_hand(build_algo, actions):
    env = partial(noise, actions=actions)
    algorithm = build_algo(zoo.configure(config_of("old", env), "zoo_lstm", **OPTIONS))
    act = partial(algorithm.get_policy().compute_single_action, np.zeros(3, np.float32))
    first = {"prev_action": np.zeros_like(env().action_space.sample()), "prev_reward": 0.0}
    with pytest.raises(ValueError, match=r"with get_initial_state\(\)"):
        act(**first)
    state = algorithm.get_policy().get_initial_state()
    with pytest.raises(ValueError, match="Pass prev_action and prev_reward"):
        act(state)
    action, state, _ = act(state, **first)
    _, later_state, _ = act(state, prev_action=action, prev_reward=1.0)
    assert len(later_state) == len(model_of(algorithm).get_initial_state())
    assert (later_state[0] != state[0]).any()
