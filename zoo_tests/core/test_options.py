"""Which options there are, where they may stand, and which one wins."""

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.models import ModelCatalog

import zoo
from zoo.rllib.config.configured import applied
from zoo_tests.cases import floats
from zoo_tests.helpers import INTERFACES, STACKS, base_config, build_as, module_of

SPACES = floats(6, 6, 3), Discrete(2)


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("zoo_fc", {"fcnet_hidden": [8]}, "Unknown option 'fcnet_hidden'.*mean 'fcnet_hiddens'"),
        ("zoo_fc", {"lstm_cell_size": 8}, "lstm_cell_size is for a memory: set `memory`"),
        ("zoo_fc", {"fcnet_hiddens": 8}, "fcnet_hiddens=8"),
        ("zoo_fc", {"fcnet_hiddens": "8,8"}, "fcnet_hiddens='8,8'"),
        ("zoo_fc", {"fcnet_hiddens": [8, 0]}, "greater than 0, not 0"),
        ("zoo_fc", {"fcnet_activation": "rellu"}, "Did you mean 'relu'"),
        ("zoo_fc", {"vf_share_layers": "no"}, "valid boolean"),
        ("zoo_fc", {"freeze": True}, "freeze=True"),
        ("zoo_lstm", {"lstm_cell_size": 8.5}, "valid integer"),
        ("zoo_lstm", {"max_seq_len": True}, "valid integer"),
        ("zoo_lstm", {"vf_share_layers": True}, "always separate"),
        ("zoo_lstm", {"use_lstm": True}, "zoo_lstm, with its own options lstm_cell_size"),
        ("zoo_impala", {"pooling": "avg"}, "Did you mean 'average'"),
        ("zoo_impala", {"channels": []}, "at least 1 item"),
        ("zoo_impala", {"layout": "channel_first"}, "Did you mean 'channels_first'"),
        ("zoo_impala", {"layout": {"observation": "last"}}, "Did you mean 'channels_last'"),
    ],
)
def test_bad_option(interface, name, options, message):
    with pytest.raises(ValueError, match=message):
        build_as(interface, name, *SPACES, **options)


def test_numpy_values():
    options = {"lstm_cell_size": np.int64(7), "fcnet_hiddens": np.array([5])}
    module = zoo.build("zoo_lstm", floats(3), Discrete(2), **options)
    assert (module.actor.lstm.input_size, module.actor.lstm.hidden_size) == (5, 7)


def options_in(config):
    """The options that the config's model gets, built as RLlib builds it."""
    if config.enable_rl_module_and_learner:
        model = module_of(config, SPACES)
    else:
        model = ModelCatalog.get_model_v2(*SPACES, 2, applied(config).model, "torch")
    return model.zoo_policy.network.options


def in_rllibs_place(stack, algorithm=PPOConfig, **values):
    config = base_config(stack, algorithm=algorithm)
    return (
        config.rl_module(model_config=values) if stack == "new" else config.training(model=values)
    )


@pytest.mark.parametrize("stack", STACKS)
def test_zoo_option_then_rllibs_place_then_default(stack):
    config = in_rllibs_place(stack, fcnet_hiddens=[3], lstm_cell_size=4)
    options = options_in(zoo.configure(config, "zoo_lstm", lstm_cell_size=5))
    assert (options.lstm_cell_size, options.fcnet_hiddens, options.max_seq_len) == (5, [3], 20)


def test_the_old_model_dict_counts_on_the_default_stack_too():
    config = base_config("new").training(model={"fcnet_hiddens": [3]})
    assert options_in(zoo.configure(config, "zoo_fc")).fcnet_hiddens == [3]


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("algorithm", [PPOConfig, APPOConfig])
@pytest.mark.parametrize(("name", "shared"), [("zoo_fc", False), ("zoo_impala", True)])
def test_sharing_changes_only_when_asked(stack, algorithm, name, shared):
    config = base_config(stack, algorithm=algorithm)
    assert options_in(zoo.configure(config, name)).vf_share_layers == shared
    zoo.configure(config, name, vf_share_layers=not shared)
    assert options_in(config).vf_share_layers != shared


@pytest.mark.parametrize("stack", STACKS)
def test_sharing_asked_for_in_rllibs_place(stack):
    config = in_rllibs_place(stack, vf_share_layers=True)
    assert options_in(zoo.configure(config, "zoo_fc")).vf_share_layers


@pytest.mark.parametrize(
    ("module_class", "model_config", "shared"),
    [
        (zoo.FreezableFCModule, DefaultModelConfig(fcnet_hiddens=[3]), False),
        (zoo.FreezableFCModule, {"vf_share_layers": True}, True),
        (zoo.ImpalaCNNModule, {}, True),
        (zoo.ImpalaCNNModule, DefaultModelConfig(vf_share_layers=False), False),
        (zoo.ImpalaCNNModule, {"custom_model_config": {"vf_share_layers": False}}, False),
    ],
)
def test_sharing_in_a_spec(module_class, model_config, shared):
    spec = RLModuleSpec(module_class, model_config=model_config)
    assert options_in(PPOConfig().rl_module(rl_module_spec=spec)).vf_share_layers == shared


def test_sharing_that_could_be_ppos_is_ignored_aloud(caplog):
    settings = {"model_config": {"vf_share_layers": False}}
    assert hasattr(RLModuleSpec(zoo.ImpalaCNNModule, *SPACES, **settings).build(), "shared")
    assert "keeps its shared layers" in caplog.text
    module = zoo.ImpalaCNNModule(observation_space=SPACES[0], action_space=SPACES[1], **settings)
    assert hasattr(module, "critic")


def test_misspelt_option_in_a_spec():
    spec = RLModuleSpec(zoo.ImpalaCNNModule, *SPACES, model_config={"chanels": [4]})
    with pytest.raises(ValueError, match="Did you mean 'channels'"):
        spec.build()


@pytest.mark.parametrize("stack", STACKS)
def test_a_setting_of_rllibs_that_has_no_effect_is_reported(stack, caplog):
    options_in(zoo.configure(in_rllibs_place(stack), "zoo_impala"))
    assert "does not use" not in caplog.text
    options_in(zoo.configure(in_rllibs_place(stack, conv_filters=[[4, 2, 1]]), "zoo_impala"))
    assert "sets conv_filters, which this zoo model does not use" in caplog.text
