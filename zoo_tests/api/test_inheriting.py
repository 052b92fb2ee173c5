"""`weights=` gives the policy that was stored, or an error."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from ray.rllib.algorithms.bc import BCConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPO
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from ray.rllib.core.rl_module import MultiRLModule
from ray.rllib.env.env_runner_group import EnvRunnerGroup

import zoo
from zoo_tests.cases import flags, floats, masked, pixels
from zoo_tests.helpers import STACKS, module_of, with_filter
from zoo_tests.runs import (
    MASKED,
    NESTED,
    SCALED,
    VECTOR,
    assert_same_action,
    config_for,
    off_policy,
    stock,
    two_players,
)

JOBS = Dict(jobs=floats(5, 2)), Discrete(5)
SOURCES = {
    "three layers": ("zoo_fc", VECTOR, {"fcnet_hiddens": [256] * 3}),
    "relu": ("zoo_fc", VECTOR, {"fcnet_activation": "relu"}),
    "normaliser": ("zoo_fc", SCALED, {"normalize_observations": True, "free_log_std": True}),
    "no normaliser": ("zoo_simba", SCALED, {"normalize_observations": False}),
    "beta": ("zoo_fc", SCALED, {"action_distribution": "beta", "vf_share_layers": True}),
    "gate": ("zoo_gated", VECTOR, {"gate": {"index": 0, "above": 0}, "idle_action": 3}),
    "mask key": ("zoo_masked", (Dict(ok=flags(5), x=floats(3)), Discrete(5)), {"mask_key": "ok"}),
    "pointer": ("zoo_set", JOBS, {"points_to": "jobs", "heads": 2, "width": 8}),
    "no pointer": ("zoo_set", JOBS, {"points_to": None, "width": 8}),
    "memory": ("zoo_auto", VECTOR, {"memory": "gru", "lstm_cell_size": 8}),
    "layout": ("zoo_cnn", (pixels(4, 4, 6), Discrete(5)), {"layout": "channels_first"}),
}


def source_of(name, spaces, **options):
    """A model whose outputs depend much on each of its layers."""
    module = zoo.build(name, *spaces, **options)
    with torch.no_grad():
        for key, tensor in module.state_dict().items():
            tensor.uniform_(5, 15) if "normalizer" in key else tensor.normal_(0, 0.3)
    return module


def assert_same_policy(target, source, *choice, **keywords):
    agents = [zoo.load(holder, *choice, **keywords) for holder in (target, source)]
    space = agents[1].observation_space
    space.seed(0)
    for _ in range(30):
        observation = space.sample()
        if isinstance(observation, dict) and "ok" in observation:
            observation["ok"][0] = 1
        assert_same_action(*(agent.act(observation) for agent in agents), 1e-4)


@pytest.mark.parametrize("case", SOURCES)
def test_the_options_come_with_the_weights(build_algo, case):
    name, spaces, options = SOURCES[case]
    source = source_of(name, spaces, **options)
    config = zoo.configure(config_for("new", spaces), name, weights=source, freeze="hidden")
    assert_same_policy(build_algo(config), source)


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("source_stack", STACKS)
def test_a_stock_source_brings_its_layers_its_filter_and_its_scaling(
    build_algo, source_stack, stack
):
    config = stock(source_stack, SCALED, fcnet_hiddens=[9, 8, 7], fcnet_activation="relu")
    source = build_algo(with_filter(config).environment(normalize_actions=False, clip_actions=True))
    source.train()
    config = zoo.configure(config_for(stack, SCALED), "zoo_fc", weights=source, freeze="hidden")
    assert "actor.layers.2" in str(zoo.summary(config))
    target = build_algo(config)
    assert_same_policy(target, source)
    far_out = np.float32([1000, -1000, 20])  # Only the default stack's filter clips.
    assert_same_action(*(zoo.load(x).act(far_out) for x in (target, source)), 1e-4)


@pytest.mark.parametrize("stack", STACKS)
def test_the_sources_scaling_of_actions_can_be_declined(build_algo, stack):
    source = build_algo(stock("new", SCALED).environment(normalize_actions=False))
    for keywords in ({}, {"normalize_actions": True}):
        config = zoo.configure(config_for(stack, SCALED), "zoo_fc", weights=source, **keywords)
        assert config.to_dict()["normalize_actions"] == bool(keywords)


def test_a_filter_over_a_dict_comes_with_its_flattening(build_algo):
    config = stock("new", NESTED, fcnet_hiddens=[8])
    config.env_runners(env_to_module_connector=lambda *_: [FlattenObservations(), MeanStdFilter()])
    source = build_algo(config)
    source.train()
    config = zoo.configure(config_for("new", NESTED), "zoo_fc", weights=source, freeze="hidden")
    assert_same_policy(build_algo(config), source)


@pytest.mark.parametrize("stack", STACKS)
def test_each_policy_gets_its_own_sources_options(build_algo, stack):
    spaces = Box(-5, 5, (4,)), Discrete(2)
    source = MultiRLModule()
    source.add_module("p0", source_of("zoo_fc", spaces, fcnet_activation="relu"))
    source.add_module("p1", source_of("zoo_fc", spaces, fcnet_hiddens=[8]))
    config = zoo.configure(two_players(stack), "zoo_fc", weights=source, freeze="hidden")
    target = build_algo(config)
    for player in ("p0", "p1"):
        assert_same_policy(target, source, player)


@pytest.mark.parametrize(
    ("theirs", "ours", "freeze", "said"),
    [
        ({"fcnet_activation": "relu"}, {"fcnet_activation": "tanh"}, "hidden", "fcnet_activation"),
        ({"normalize_observations": True}, {"normalize_observations": False}, "actor", "covers"),
        ({}, {"normalize_observations": True}, "*.layers.0", "covers"),
        ({"fcnet_hiddens": [8] * 3}, {"fcnet_hiddens": [8] * 2}, "policy_head", "lacks"),
    ],
)
def test_a_choice_that_changes_a_frozen_layer_is_refused(theirs, ours, freeze, said):
    source = zoo.build("zoo_fc", *VECTOR, **theirs)
    with pytest.raises(ValueError, match=f"would not compute what they did.*{said}"):
        zoo.transfer(source, zoo.build("zoo_fc", *VECTOR, **ours, freeze=freeze))
    target = zoo.build("zoo_fc", *VECTOR, **ours)
    zoo.transfer(source, target)
    zoo.freeze(target, freeze)  # As the error advises.


def test_an_option_in_rllibs_place_is_the_users_own():
    config = config_for("new").rl_module(model_config={"fcnet_activation": "elu"})
    source = zoo.build("zoo_fc", *VECTOR, fcnet_activation="relu")
    with pytest.raises(ValueError, match="the target fcnet_activation='elu'"):
        zoo.summary(zoo.configure(config, "zoo_fc", weights=source, freeze="hidden"))


def test_a_change_beside_the_frozen_layers_is_allowed():
    spaces = Dict(camera=pixels(8, 8, 3), speed=floats(2)), Discrete(2)
    options = {"channels": [4], "lstm_cell_size": 4}
    source = zoo.build("zoo_lstm", *spaces, **options)
    other = {"fcnet_activation": "relu", "normalize_observations": True, "freeze": "*.cnn"}
    report = zoo.transfer(source, zoo.build("zoo_lstm", *spaces, **options, **other))
    assert "actor.cnn.dense" in report.loaded


def test_a_state_dict_may_not_lose_its_normaliser():
    weights = zoo.build("zoo_fc", *VECTOR, normalize_observations=True).state_dict()
    with pytest.raises(ValueError, match="normalize_observations covers"):
        zoo.transfer(weights, zoo.build("zoo_fc", *VECTOR, freeze="hidden"))


def test_the_filter_can_be_declined_but_not_under_frozen_layers(trained, build_algo):
    source = trained("stock filtered, new").folder
    keywords = {"weights": source, "normalize_observations": False}
    config = zoo.configure(config_for("new", SCALED), "zoo_fc", **keywords)
    assert not build_algo(config).env_runner._env_to_module[MeanStdFilter]
    with pytest.raises(ValueError, match=r"would not compute.*trained with a MeanStdFilter"):
        build_algo(zoo.configure(config, "zoo_fc", **keywords, freeze="hidden"))
    config = config_for("new", (masked(SCALED[0], flags(5)), Discrete(5)))
    with pytest.raises(ValueError, match=r"mask reads.*give normalize_observations"):
        zoo.configure(config, "zoo_masked", weights=source)


@pytest.mark.parametrize(
    ("make_config", "spaces", "options"),
    [
        (lambda: config_for("new", (SCALED[0], Discrete(3))), SCALED, {"free_log_std": True}),
        (lambda: off_policy(SACConfig, SCALED), SCALED, {"action_distribution": "beta"}),
        (lambda: off_policy(SACConfig, SCALED), SCALED, {"vf_share_layers": True}),
        (lambda: off_policy(DQNConfig, VECTOR), VECTOR, {"gate": {"above": 0}, "idle_action": 1}),
        (lambda: config_for("new", VECTOR), MASKED, {"mask_key": "action_mask"}),
    ],
)
def test_an_option_that_has_no_place_stays_behind(make_config, spaces, options):
    source = zoo.build("zoo_fc", *spaces, fcnet_hiddens=[8], **options)
    summary = zoo.summary(zoo.configure(make_config(), "zoo_fc", weights=source))
    assert summary.total < 300


def test_what_a_source_cannot_give_is_asked_for(tmp_path):
    def gate(observations):
        return observations[:, 0] > 0

    file = tmp_path / "gated.safetensors"
    zoo.load(zoo.build("zoo_fc", *VECTOR, gate=gate)).save(file)
    with pytest.raises(ValueError, match="give gate=None"):
        zoo.configure(config_for("new"), "zoo_fc", weights=file)
    zoo.summary(zoo.configure(config_for("new"), "zoo_fc", weights=file, gate=gate, freeze="actor"))

    source = module_of(stock("new", head_fcnet_hiddens=[8]), VECTOR)
    with pytest.raises(ValueError, match="'relu' in the hidden layers of its heads"):
        zoo.configure(config_for("new"), "zoo_fc", weights=source)
    zoo.summary(zoo.configure(config_for("new"), "zoo_fc", weights=source, fcnet_activation="tanh"))


@pytest.mark.parametrize("config", [BCConfig(), DQNConfig().training(dueling=False)])
def test_a_critic_that_never_trained_starts_fresh(tmp_path, config):
    source = module_of(zoo.configure(config.copy(), "zoo_fc", fcnet_hiddens=[8]), VECTOR)
    zoo.load(source).save(file := tmp_path / "clone.safetensors")
    for weights in (source, file):
        report = zoo.transfer(weights, zoo.build("zoo_fc", *VECTOR, fcnet_hiddens=[8]))
        assert report.loaded == ["actor.layers.0", "policy_head"]
        frozen = zoo.build("zoo_fc", *VECTOR, fcnet_hiddens=[8], freeze="hidden")
        with pytest.raises(ValueError, match=r"frozen without getting weights.*never trained"):
            zoo.transfer(weights, frozen)


@pytest.mark.parametrize(
    ("stack", "key", "value"),
    [
        ("new", "callbacks", RLlibCallback),
        ("new", "callbacks_on_algorithm_init", lambda **_: None),
        ("old", "callbacks", RLlibCallback),
    ],
)
def test_a_dict_with_other_callbacks_loads_the_weights(ray_cluster, stack, key, value):
    source = source_of("zoo_fc", VECTOR, fcnet_hiddens=[8])
    config = zoo.configure(config_for(stack), "zoo_fc", weights=source, freeze="hidden")
    algorithm = PPO(config=config.to_dict() | {key: value})
    try:
        assert_same_policy(algorithm, source)
        assert stack == "old" or type(algorithm.env_runner_group) is not EnvRunnerGroup
    finally:
        algorithm.stop()
