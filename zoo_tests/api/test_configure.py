import copy
import pickle
from functools import partial

import pytest
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.env.multi_agent_env import make_multi_agent

import zoo
from zoo.rllib.common.versions import set_learner
from zoo_tests.cases import CASES
from zoo_tests.envs import Noise
from zoo_tests.helpers import STACKS, base_config, model_of, noise_config, small


class Counting(RLlibCallback):
    def __init__(self, results=0):
        super().__init__()
        self.results = results

    def on_train_result(self, *, result, **kwargs):
        self.results += 1
        result["counted"] = self.results

    def on_create_policy(self, *, policy, **kwargs):
        policy.seen_by_user = True


class Marking(ConnectorV2):
    calls = 0

    def __call__(self, *, batch, **kwargs):
        self.calls += 1
        return batch


@pytest.mark.parametrize("stack", STACKS)
def test_changes_the_config_in_place_and_makes_no_environment(stack):
    config = base_config(stack, "NoSuchEnv-v0")
    assert zoo.configure(config, "zoo_fc") is config
    assert isinstance(config, PPOConfig)


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize(("callbacks", "count"), [(Counting, 1), (partial(Counting, 5), 6)])
def test_keeps_the_users_callbacks(build_algo, stack, callbacks, count):
    config = zoo.configure(base_config(stack).callbacks(callbacks), "zoo_fc")
    algorithm = build_algo(zoo.configure(config, "zoo_fc"))
    assert algorithm.train()["counted"] == count
    assert stack == "new" or algorithm.get_policy().seen_by_user


@pytest.mark.parametrize(
    "factory", [lambda env, spaces, device: [Marking()], lambda env: Marking()]
)
def test_keeps_the_users_connectors(build_algo, factory):
    config = base_config("new").env_runners(env_to_module_connector=factory)
    set_learner(config, learner_connector=lambda *spaces: Marking())
    zoo.configure(config, "zoo_fc")
    algorithm = build_algo(zoo.configure(config, "zoo_lstm", lstm_use_prev_action=True))
    algorithm.train()
    learner = algorithm.learner_group._learner
    for pipeline in (algorithm.env_runner._env_to_module, learner._learner_connector):
        [marking] = pipeline[Marking]
        assert marking.calls


@pytest.mark.parametrize("first", STACKS)
@pytest.mark.parametrize("second", STACKS)
def test_a_second_call_replaces_the_first(build_algo, first, second):
    config = zoo.configure(base_config(first), "zoo_lstm", lstm_cell_size=7, fcnet_hiddens=[3])
    config.api_stack(second == "new", second == "new")
    network = model_of(build_algo(zoo.configure(config, "zoo_fc"))).zoo_policy.network
    assert type(network) is zoo.FreezableFC
    assert network.options.fcnet_hiddens == (256, 256)


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize(
    "clone",
    [
        copy.deepcopy,
        lambda config: pickle.loads(pickle.dumps(config)),
        lambda config: PPOConfig().update_from_dict(config.to_dict()),
    ],
    ids=["copy", "pickle", "dict"],
)
def test_survives_copying(build_algo, stack, clone):
    config = clone(zoo.configure(base_config(stack), "zoo_lstm")).training(lr=0.5)
    algorithm = build_algo(config)
    assert type(model_of(algorithm).zoo_policy.network) is zoo.SeparateLSTM
    assert type(algorithm.config) is PPOConfig


@pytest.mark.parametrize(
    ("config", "arguments", "message"),
    [
        (PPOConfig(), {"name": "zoo_lsmt"}, "Did you mean 'zoo_lstm'"),
        (PPOConfig(), {"cell_size": 3}, "Did you mean 'lstm_cell_size'"),
        (PPOConfig(), {"lstm_cell_size": "3"}, "Bad option lstm_cell_size"),
        (PPOConfig(), {"use_lstm": True}, "get memory from zoo_lstm"),
        (PPOConfig(), {"source_id": "p0"}, "give that too"),
        (SACConfig(), {}, "with SAC. Use PPO, APPO or IMPALA"),
        (PPOConfig().copy(copy_frozen=True), {}, "copy_frozen=False"),
    ],
)
def test_a_mistake_is_refused_and_changes_nothing(config, arguments, message):
    before = config.to_dict()
    with pytest.raises(ValueError, match=message):
        zoo.configure(config, **{"name": "zoo_lstm"} | arguments)
    assert config.to_dict() == before


@pytest.mark.parametrize(
    ("config", "arguments", "message"),
    [
        (PPOConfig(), {"module_id": "default"}, "Did you mean 'default_policy'"),
        (SACConfig().api_stack(False, False), {}, "they work with PPO, APPO and IMPALA"),
        (PPOConfig().framework("tf2"), {}, r"api_stack\(enable_rl_module_and_learner=False"),
        (base_config("old").training(model={"use_attention": True}), {}, "lstm_cell_size"),
        (PPOConfig().rl_module(model_config={"use_lstm": True}), {}, "lstm_cell_size"),
    ],
)
def test_a_wrong_setting_is_refused_when_rllib_takes_the_config(config, arguments, message):
    zoo.configure(config, "zoo_fc", **arguments)
    for take in (config.build_algo, config.to_dict, config.validate):
        with pytest.raises(ValueError, match=message):
            take()


def test_a_dict_is_no_config():
    with pytest.raises(TypeError, match="update_from_dict"):
        zoo.configure({}, "zoo_fc")


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ([("zoo_lstm", None)], [zoo.SeparateLSTM, zoo.SeparateLSTM]),
        ([("zoo_masked", None), ("zoo_lstm", "p1")], [zoo.ActionMasked, zoo.SeparateLSTM]),
        ([("zoo_lstm", "p0"), ("zoo_fc", "p1")], [zoo.SeparateLSTM, zoo.FreezableFC]),
    ],
)
def test_multi_agent(build_algo, stack, calls, expected):
    config = noise_config(stack, CASES["memory and mask"], num_agents=2)
    config.environment(make_multi_agent(Noise), disable_env_checking=True)
    config.multi_agent(policies={"p0", "p1"}, policy_mapping_fn=lambda agent, *_, **__: f"p{agent}")
    for name, module_id in calls:
        previous = {"lstm_use_prev_action": True} if name == "zoo_lstm" else {}
        zoo.configure(config, name, module_id=module_id, **small(name), **previous)
    algorithm = build_algo(config)
    algorithm.train()
    assert [type(model_of(algorithm, p).zoo_policy.network) for p in ("p0", "p1")] == expected
