"""A setting gives the same config whether it is made before `zoo.configure` or after it."""

import copy
import pickle

import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete
from ray import tune
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.bc import BCConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core.rl_module import MultiRLModule, RLModuleSpec
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

import zoo
from zoo.rllib.common.versions import set_learner
from zoo.rllib.config.configured import applied
from zoo.rllib.policies.from_config import models_of_config
from zoo_tests.api.test_configure import Counting, Marking
from zoo_tests.cases import floats, pixels
from zoo_tests.envs import Noise
from zoo_tests.helpers import STACKS, base_config, model_of
from zoo_tests.own_models.models import Plain
from zoo_tests.runs import two_players


class OwnLearner(PPOTorchLearner): ...


class OwnRunner(SingleAgentEnvRunner): ...


def marking(*spaces):
    return Marking()


def nothing(**kwargs):
    pass


def noise(space, env=Noise, **more):
    spaces = {"observation_space": space, "action_space": Discrete(2)}
    return lambda config: config.environment(env, env_config=spaces | more)


def call(method, *args, **kwargs):
    return lambda config: getattr(config, method)(*args, **kwargs)


def together(*changes):
    return lambda config: [change(config) for change in changes][-1]


OLD = call("api_stack", False, False)
TWO = call("multi_agent", policies={"p0", "p1"})
GATE = {"above": 0}
SETTINGS = {
    "environment": noise(pixels(4, 4, 16)),
    "action_mask_key": call("environment", action_mask_key="legal"),
    "normalize_actions": call("environment", normalize_actions=False),
    "api_stack": OLD,
    "framework": together(OLD, call("framework", "tf2")),
    "multi_agent": TWO,
    "old multi_agent": together(OLD, TWO),
    "callbacks": call("callbacks", Counting, on_algorithm_init=nothing, on_train_result=nothing),
    "old callbacks": together(OLD, call("callbacks", Counting)),
    "old filter": together(OLD, call("env_runners", observation_filter="MeanStdFilter")),
    "connector": call("env_runners", env_to_module_connector=marking),
    "env runner": call("env_runners", env_runner_cls=OwnRunner),
    "learner": lambda c: set_learner(c, learner_class=OwnLearner, learner_connector=marking),
    "evaluation": call("evaluation", evaluation_config={"env_runner_cls": OwnRunner}),
    "output": call("offline_data", output="recorded"),
    "model": call("training", model={"lstm_cell_size": 3}),
    "model_config": call("rl_module", model_config={"max_seq_len": 3}),
    "spec": call("rl_module", rl_module_spec=RLModuleSpec(model_config={"max_seq_len": 3})),
}


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_setting_may_come_before_or_after(setting):
    def described(first, then):
        config = then(zoo.configure(first(APPOConfig()), "zoo_lstm", freeze="actor"))
        return repr(sorted(config.to_dict().items()))

    change, unchanged = SETTINGS[setting], together(lambda config: config)
    assert described(change, unchanged) == described(unchanged, change)
    assert described(change, unchanged) != described(unchanged, unchanged)


@pytest.mark.parametrize(
    ("make", "arguments", "mend", "words"),
    [
        (PPOConfig, {}, call("training", model={"custom_model": "zoo_fc"}), "no custom_model"),
        (PPOConfig, {"name": "zoo_fc", "module_id": "p1"}, TWO, "not among"),
        (PPOConfig, {"name": "zoo_fc_tf"}, SETTINGS["framework"], "TensorFlow model"),
        (PPOConfig, {"name": "zoo_gated"}, call("rl_module", model_config={"gate": GATE}), "gate"),
        (lambda: PPOConfig().framework("tf2"), {"name": "zoo_fc"}, OLD, "only on its old"),
        (lambda: OLD(DQNConfig()), {"name": "zoo_fc"}, call("api_stack", True, True), "With DQN"),
        (BCConfig, {"name": "zoo_gru"}, call("offline_data", input_read_episodes=True), "row"),
        (lambda: PPOConfig().environment(clip_rewards=True), {"name": "zoo_fc"}, OLD, "ignores"),
        (
            lambda: noise(floats(2))(PPOConfig()),
            {"name": "zoo_fc", "normalize_observations": "x"},
            noise(Dict(x=floats(2))),
            "'x'",
        ),
    ],
)
def test_what_a_later_call_can_mend_is_refused_only_at_the_end(make, arguments, mend, words):
    config = zoo.configure(make(), **arguments)
    with pytest.raises(ValueError, match=words):
        config.get_state()
    assert mend(config).get_state()["class"] is type(make())


def test_the_users_settings_stay_as_they_are():
    config = base_config("new").training(model={"custom_model": "zoo_fc"})
    before = repr(vars(config))
    zoo.configure(config, weights=zoo.build("zoo_fc", floats(4), Discrete(2))).validate()
    assert repr({key: x for key, x in vars(config).items() if "zoo" not in key}) == before
    with pytest.raises(TypeError, match="to_dict"):
        dict(config)


@pytest.mark.parametrize("stack", STACKS)
def test_later_policies_get_the_weights_as_they_were_at_the_call(stack):
    source = MultiRLModule()
    for key, size in [("p0", 3), ("p1", 5)]:
        source.add_module(key, zoo.build("zoo_fc", floats(4), Discrete(2), fcnet_hiddens=[size]))
    config, players = zoo.configure(PPOConfig(), "zoo_fc", weights=source), two_players(stack)
    source.remove_module("p1")
    vars(config).update(vars(players))
    models = models_of_config(config)
    assert [models[key].policy_head.in_features for key in ("p0", "p1")] == [3, 5]


class Counted(Noise):
    made = 0

    def __init__(self, config):
        Counted.made += 1
        super().__init__(config)


@pytest.mark.parametrize("model", ["zoo_cnn", Plain])
def test_applying_again_makes_no_environment_and_repeats_no_warning(caplog, model):
    Counted.made, dropped = 0, {"custom_model": "zoo_gru", "custom_model_config": {"gate": None}}
    config = noise(pixels(4, 4, 16), Counted, table=np.zeros(3))(PPOConfig())
    zoo.configure(config.training(model=dropped), model)
    for _ in range(2):
        config.get_state()
        config.env_config["observation_space"].sample()
        config = config.copy().training(lr=0.5)
    assert (Counted.made, caplog.text.count("drops its settings")) == (1, 1)
    noise(pixels(4, 4, 3), Counted)(config).to_dict()
    assert Counted.made == 2


def test_an_environment_may_be_registered_later():
    config = noise(pixels(5, 6, 7), "not yet")(PPOConfig())
    zoo.configure(config, "zoo_cnn").get_state()
    tune.register_env("not yet", Noise)
    with pytest.raises(ValueError, match="ambiguous"):
        config.get_state()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_keeps_the_request_and_takes_later_calls(clone):
    original = zoo.configure(base_config("new"), "zoo_lstm")
    config = zoo.configure(TWO(clone(original)), "zoo_fc", module_id="p1")
    specs = config.rl_module_spec.rl_module_specs
    assert specs["p0"].module_class is original.rl_module_spec.module_class
    assert specs["p1"].module_class is zoo.FreezableFCModule


@pytest.mark.parametrize("stack", STACKS)
def test_later_callbacks_and_connectors_run_beside_the_zoos(ray_cluster, stack):
    config = zoo.configure(PPOConfig(), "zoo_lstm", lstm_cell_size=4, lstm_use_prev_action=True)
    vars(config).update(vars(base_config(stack).callbacks(Counting)))
    if stack == "new":
        set_learner(config.env_runners(env_to_module_connector=marking), learner_connector=marking)
    algorithm = PPO(config=config)
    try:
        assert algorithm.train()["counted"] == 1
        assert type(algorithm.config) is PPOConfig
        assert type(model_of(algorithm).zoo_policy.network) is zoo.SeparateLSTM
        if stack == "new":
            learner = algorithm.learner_group._learner
            for pipeline in (algorithm.env_runner._env_to_module, learner._learner_connector):
                [connector] = pipeline[Marking]
                assert connector.calls
    finally:
        algorithm.stop()


@pytest.mark.parametrize("first", STACKS)
@pytest.mark.parametrize("second", STACKS)
def test_a_built_algorithms_config_is_configured_again_as_a_new_one(first, second):
    def configured(config):
        config.api_stack(second == "new", second == "new")
        return applied(zoo.configure(config, "zoo_fc"))

    source = zoo.build("zoo_lstm", floats(4), Discrete(2), lstm_cell_size=3)
    earlier = zoo.configure(base_config(first).callbacks(Counting), "zoo_lstm", weights=source)
    again = configured(PPOConfig.from_state(earlier.get_state()))
    new = configured(base_config(second).callbacks(Counting))
    again.validate()
    for name in vars(again):
        if name.startswith(("callbacks", "_zoo")) or name.endswith(("connector", "runner_cls")):
            assert repr(vars(again)[name]) == repr(vars(new)[name])
    assert zoo.summary(again) == zoo.summary(new)
