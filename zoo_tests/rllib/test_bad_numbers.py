"""NaN and inf stop a run with their entry's name, unless they could do it no harm."""

from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
import tree
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.wrappers import TransformObservation, TransformReward
from ray import tune
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.env.multi_agent_env import make_multi_agent
from torch import nn

import zoo
from zoo.checks.feeding import subject_for
from zoo.registry import torch_models
from zoo_tests.cases import flags, floats
from zoo_tests.helpers import (
    INTERFACES,
    MODES,
    ROUTES,
    STACKS,
    assert_trained,
    base_config,
    build_as,
    patient,
    small,
    use,
    weights_of,
    with_filter,
)
from zoo_tests.older_ray.installed import is_before
from zoo_tests.runs import PREVIOUS

from .test_algorithms import replaying

GATE = {"key": "alarm", "above": 0.5}
NAMED = r"entry 'price' holds NaN, inf.* at \[1\]"


class Faulty(gymnasium.Env):
    """Step `at` of its six has `value` in `entry`, or as its reward. Odd steps are idle."""

    observation_space = Dict(
        {"alarm": Box(0, 1, (1,)), "price": Box(-np.inf, np.inf, (2,), np.float64)}
    )
    action_space = Discrete(2)

    def __init__(self, config):
        self.config = {"entry": "price", "value": np.nan, "at": 2, "ends": (True, False)} | config

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe()[0], {}

    def step(self, action):
        self.time += 1
        return *self.observe(), *(self.time == 6 and end for end in self.config["ends"]), {}

    def observe(self):
        rings = self.time % 2 == self.config.get("rings_at", 0)
        step = {"alarm": np.float32([rings]), "price": self.np_random.normal(size=2)}
        step["reward"] = self.np_random.normal(size=1)
        if self.time == self.config["at"]:
            step[self.config["entry"]][-1] = self.config["value"]
        reward = step.pop("reward").item()
        return step, reward


def faulty(route, *algorithm, **fault):
    return base_config(route, Faulty, *algorithm, **fault).environment(disable_env_checking=True)


def assert_refused(algorithm, message):
    with pytest.raises(ValueError, match=message):
        [algorithm.train() for _ in range(200)]


def assert_goes_on(algorithm, caplog, words):
    [policy_id] = algorithm.config.policies
    before = weights_of(algorithm, policy_id)
    algorithm.train()
    algorithm.train()
    assert_trained(before, weights_of(algorithm, policy_id))
    # On the default stack, the env runner's copy and the learner's each may say it.
    assert 1 <= caplog.text.count(words) <= 1 + algorithm.config.enable_rl_module_and_learner


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("name", torch_models())
def test_every_model_names_the_entry(name, interface, value):
    space = Dict({"action_mask": flags(2), "price": floats(2), "view": floats(4, 4, 1)})
    subject = subject_for(build_as(interface, name, space, Discrete(2), **small(name)))
    steps = subject.sample(3, 4)
    steps["obs"]["price"][1, 2, 1] = value
    with pytest.raises(ValueError, match=NAMED):
        subject.run(steps)


@pytest.mark.parametrize("route", [*ROUTES, *MODES])
@pytest.mark.parametrize(
    ("fault", "options", "message"),
    [
        ({"value": 1e300}, {}, NAMED),
        ({}, {"critic_keys": ["price"]}, NAMED),
        ({"at": 6, "ends": (False, True)}, {}, NAMED),  # The value of a cut episode is read.
        ({"entry": "reward"}, {}, "A reward is NaN or inf"),
        ({"entry": "alarm"}, {"gate": GATE}, "The gate reads NaN in 'alarm'"),
    ],
    ids=["overflow", "critic", "truncated", "reward", "gate"],
)
def test_it_stops_the_run(build_algo, route, fault, options, message):
    config = use(faulty(route, **fault), route, "zoo_fc", fcnet_hiddens=[4], **options)
    assert_refused(build_algo(config), message)


def test_a_rare_one_for_the_critic_is_not_blamed_on_the_rewards(build_algo):
    config = faulty("old", at=60, ends=(False, False)).training(minibatch_size=4)
    assert_refused(build_algo(zoo.configure(config, "zoo_fc", critic_keys=["price"])), NAMED)


def test_in_a_spec(build_algo):
    config = faulty("new", entry="reward", value=-np.inf)
    config.rl_module(rl_module_spec=RLModuleSpec(zoo.FreezableFCModule))
    assert_refused(build_algo(config), "A reward is NaN or inf")


@pytest.mark.parametrize("stack", STACKS)
def test_a_reward_that_the_model_reads(build_algo, stack):
    config = faulty(stack, entry="reward", value=np.inf)
    zoo.configure(config, "zoo_lstm", **small("zoo_lstm"), **PREVIOUS)
    assert_refused(build_algo(config), "A reward is NaN or inf")


@pytest.mark.parametrize("algorithm", [DQNConfig, SACConfig])
@pytest.mark.parametrize(("entry", "message"), [("price", NAMED), ("reward", "A reward is NaN")])
def test_from_a_replay_buffer(build_algo, algorithm, entry, message):
    config = replaying(algorithm, Faulty, entry=entry).environment(disable_env_checking=True)
    assert_refused(build_algo(zoo.configure(config, "zoo_fc", fcnet_hiddens=[4])), message)


@pytest.mark.one_in(4)
@pytest.mark.parametrize("algorithm", [PPOConfig, APPOConfig])
@pytest.mark.parametrize("stack", STACKS)
def test_on_a_remote_runner_that_rllib_would_restart(build_algo, stack, algorithm):
    config = faulty(stack, algorithm).env_runners(num_env_runners=1)
    config = patient(config) if algorithm is APPOConfig else config
    assert_refused(build_algo(zoo.configure(config, "zoo_fc", fcnet_hiddens=[4])), NAMED)


@pytest.mark.one_in(2)
@pytest.mark.parametrize("stack", STACKS)
def test_on_a_remote_runner_without_configure(build_algo, stack):
    config = faulty(stack).env_runners(num_env_runners=1)
    if stack == "new":
        config.rl_module(rl_module_spec=RLModuleSpec(zoo.FreezableFCModule))
    else:
        config.training(model={"custom_model": "zoo_fc"})
    assert_refused(build_algo(config), NAMED)


@pytest.mark.parametrize("stack", STACKS)
def test_in_a_learner_thread_which_must_not_die(build_algo, stack):
    config = faulty(stack, IMPALAConfig, entry="reward")
    zoo.configure(config, "zoo_fc", fcnet_hiddens=[4])
    if stack == "new":
        config.callbacks(on_train_result=lambda **_: None)
    algorithm = build_algo(config)
    assert_refused(algorithm, "A reward is NaN or inf")
    assert all(np.isfinite(array).all() for array in weights_of(algorithm).values())


def flat_and_filtered(config):
    if not config.enable_rl_module_and_learner:
        return with_filter(config)
    connectors = [FlattenObservations, MeanStdFilter]
    return config.env_runners(env_to_module_connector=lambda *_: [make() for make in connectors])


@pytest.mark.parametrize("stack", STACKS)
def test_a_filter_does_not_clip_it_away(build_algo, stack):
    config = zoo.configure(flat_and_filtered(faulty(stack, value=np.inf)), "zoo_fc")
    assert_refused(build_algo(config), "holds NaN, inf")


@pytest.mark.parametrize("change", [flat_and_filtered, lambda config: config])
@pytest.mark.parametrize("stack", STACKS)
def test_a_terminal_observation(build_algo, caplog, stack, change):
    config = zoo.configure(change(faulty(stack, at=6)), "zoo_fc", fcnet_hiddens=[4])
    assert_goes_on(build_algo(config), caplog, "holds NaN or inf in a terminal observation")


def test_a_terminal_observation_of_several_agents(build_algo, caplog):
    config = faulty("new", at=6, num_agents=2).environment(make_multi_agent(Faulty))
    config.multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
    algorithm = build_algo(zoo.configure(config, "zoo_fc", fcnet_hiddens=[4]))
    assert_goes_on(algorithm, caplog, "'price' holds NaN or inf in a terminal observation")


@pytest.mark.parametrize(
    ("route", "name"),
    [*((route, "zoo_gated") for route in [*STACKS, *MODES]), *((s, "zoo_lstm") for s in STACKS)],
)
@pytest.mark.parametrize("at", [0, 6])  # Folding shows both to the critic.
@pytest.mark.one_in(2)
def test_an_idle_step(build_algo, caplog, route, name, at):
    if (route, at) == ("new", 0) and is_before("2.48"):
        pytest.skip("RLlib refuses a first observation that is outside its space.")
    config = faulty(route, at=at, rings_at=1, ends=(False, True))
    algorithm = build_algo(zoo.configure(config, name, **small(name) | {"gate": GATE}))
    assert_goes_on(algorithm, caplog, "'price' holds NaN or inf on an idle step")


def test_a_reward_before_any_decision(build_algo, caplog):
    config = faulty("new", entry="reward", at=1, rings_at=1)
    algorithm = build_algo(zoo.configure(config, "zoo_gated", gate=GATE, fcnet_hiddens=[4]))
    assert_goes_on(algorithm, caplog, "A reward before the first decision is NaN")


class ReadsTheAlarm(nn.Linear):
    def forward(self, x):
        return super().forward(x["alarm"])


def test_an_input_that_a_tower_leaves_out_is_checked_too(own_registry):
    zoo.register(
        "mine", type("Mine", (zoo.Network,), {"make_actor": lambda *_: ReadsTheAlarm(1, 4)})
    )
    module = zoo.build("mine", Faulty.observation_space, Discrete(2))
    observation = {"alarm": torch.ones(1, 1), "price": torch.tensor([[0, torch.nan]])}
    with pytest.raises(ValueError, match=NAMED):
        module.forward_inference({"obs": observation})


def test_the_advice_works(build_algo):
    def mended(config):
        env = TransformObservation(Faulty(config), partial(tree.map_structure, np.nan_to_num), None)
        return TransformReward(env, np.nan_to_num)

    tune.register_env("mended", mended)
    for entry in ("price", "reward"):
        config = zoo.configure(faulty("new", entry=entry).environment("mended"), "zoo_fc")
        algorithm = build_algo(config)
        before = weights_of(algorithm)
        algorithm.train()
        assert_trained(before, weights_of(algorithm))
