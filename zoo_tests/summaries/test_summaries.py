import copy
import pickle
import random

import numpy as np
import pytest
import torch
from gymnasium.spaces import Dict, Discrete
from ray.rllib.models.catalog import MODEL_DEFAULTS
from ray.rllib.models.tf.fcnet import FullyConnectedNetwork
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from torch import nn

import zoo
from zoo.cli import main
from zoo_tests.cases import CASES, floats, pixels
from zoo_tests.helpers import (
    INTERFACES,
    ROUTES,
    STACKS,
    build_as,
    count_parameters,
    model_cases,
    outputs_of,
    small,
    use,
)
from zoo_tests.runs import CONFIGS, VECTOR, config_for, two_players

FC_TABLE = """\
FreezableFCModule
layer            type   output shape  parameters  status
---------------  -----  ------------  ----------  ---------
actor.layers.0   Dense  [B, 256]           2,048  frozen
actor.layers.1   Dense  [B, 256]          65,792  frozen
critic.layers.0  Dense  [B, 256]           2,048  frozen
critic.layers.1  Dense  [B, 256]          65,792  frozen
policy_head      Dense  [B, 5]             1,285  trainable
value_head       Dense  [B, 1]               257  trainable
---------------  -----  ------------  ----------  ---------
Parameters: 137,222 in total, 1,542 trainable, 135,680 frozen
State: none"""


class Own(TorchModelV2, nn.Module):
    def __init__(self, inputs=7):
        TorchModelV2.__init__(self, *VECTOR, 5, MODEL_DEFAULTS, "own")
        nn.Module.__init__(self)
        self.body = nn.Sequential(nn.Linear(inputs, 6), nn.BatchNorm1d(6), nn.Dropout())
        self.logits, self.value = nn.Linear(6, 5), nn.Linear(6, 1)

    def forward(self, input_dict, state, seq_lens):
        self.features = self.body(input_dict["obs"] + torch.randn(()))
        return self.logits(self.features), state

    def value_function(self):
        return self.value(self.features).squeeze(1)


def shapes(summary):
    return [layer.output_shape for s in summary.sections.values() for layer in s.layers]


def random_states():
    return pickle.dumps([random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()])


def test_the_text():
    assert str(zoo.summary(zoo.build("zoo_fc", *VECTOR, freeze="hidden"))) == FC_TABLE


@pytest.mark.parametrize(("name", "interface"), model_cases(INTERFACES))
def test_every_model(name, interface):
    model = build_as(
        interface, name, *CASES["memory and image"][1:], freeze="hidden", **small(name)
    )
    summary = zoo.summary(model)
    assert summary.total == count_parameters(model)
    assert summary.trainable == count_parameters(model, trainable=True)
    assert None not in shapes(summary)
    assert "Action mask: 'action_mask'" in str(summary)


def test_state_shapes_and_the_image_layout():
    text = str(zoo.summary(zoo.build("zoo_lstm", pixels(3, 8, 8), Discrete(2), lstm_cell_size=9)))
    assert "[B, T, 9]" in text
    assert "State: actor/h [9], actor/c [9], critic/h [9], critic/c [9]" in text
    assert "read as channels_first, 3 x 8 x 8, divided by 255" in text


def test_a_users_text_stays_text_in_html():
    module = zoo.build("zoo_impala", Dict({"<img src=x>": floats(4, 4)}), Discrete(2))
    module.add_module("<b>", nn.Linear(1, 1))
    html = zoo.summary(module)._repr_html_()
    assert "<table>" in html
    assert "&lt;img src=x&gt;" in html
    assert "&lt;b&gt;</td>" in html
    assert "<img" not in html


def test_it_changes_neither_the_model_nor_random_state():
    model = Own().train()
    model({"obs": torch.randn(4, 7)})
    values, weights, states = (
        model.value_function(),
        copy.deepcopy(model.state_dict()),
        random_states(),
    )
    assert shapes(zoo.summary(model)) == [("B", 6), ("B", 6), ("B", 5), ("B", 1)]
    assert random_states() == states
    assert model.training
    torch.testing.assert_close((model.value_function(), model.state_dict()), (values, weights))


def test_a_model_that_cannot_run_still_shows_its_layers():
    summary = zoo.summary(Own(inputs=3))
    assert summary.total == count_parameters(Own(inputs=3))
    assert "a trial batch failed" in str(summary)


def statuses(model):
    [section] = zoo.summary(model).sections.values()
    return {row[0]: row[-1] for row in section.table().rows}


def test_a_batch_norm_whose_statistics_move_is_not_frozen():
    model = Own()
    model.body.requires_grad_(False).eval()  # RLlib switches it back at the next update.
    assert (statuses(model)["body.0"], statuses(model)["body.1"]) == ("frozen", "statistics move")
    model.body[1].track_running_stats = False
    assert statuses(model)["body.1"] == "frozen"


class Normed(zoo.Network):
    class Tower(nn.Sequential):
        def forward(self, x):
            return super().forward(x["observation"])

    def make_actor(self, inputs):
        return self.Tower(nn.Linear(7, 6), nn.BatchNorm1d(6), nn.Dropout())


@pytest.mark.parametrize("api", ["rlmodule", "modelv2"])
def test_a_batch_norm_that_the_zoo_froze_is_frozen(own_registry, api):
    zoo.register("normed", Normed)
    found = statuses(zoo.build("normed", *VECTOR, api, freeze="actor"))
    assert (found["actor.1"], found["critic.1"]) == ("frozen", "trainable")


def test_a_layer_that_keeps_a_gradient_is_not_frozen_on_the_old_stack():
    model = Own()
    model({"obs": torch.randn(4, 7)})[0].sum().backward()
    model.logits.requires_grad_(False)
    assert statuses(model)["logits"] == "trainable"
    assert "set their grad to None" in str(zoo.summary(model))
    model.logits.zero_grad()
    assert statuses(model)["logits"] == "frozen"


def test_rllibs_tensorflow_network_under_keras_3():
    config = MODEL_DEFAULTS | {"vf_share_layers": False}
    model = FullyConnectedNetwork(floats(4), Discrete(2), 2, config, "stock")
    summary = zoo.summary(model)
    assert summary.total == summary.trainable == model.base_model.count_params() == 134_915
    assert len(shapes(summary)) == 6
    assert "RLlib finds only 2 of these 12 tensors" in str(summary)


@pytest.mark.parametrize(
    "name",
    [
        *(
            f"{name}, {stack}"
            for name in ("stock lstm", "stock players", "zoo_lstm")
            for stack in STACKS
        ),
        *(f"stock {name}, new" for name in ("nested", "APPO", "DQN", "SAC")),
        "stock filtered, old",
        "zoo_lstm, string",
        "zoo_lstm, tf2",
        "zoo_fc, tf",
    ],
)
def test_a_checkpoint_its_algorithm_and_its_config_agree(trained, name):
    run = trained(name)
    states = random_states()
    live, saved, unbuilt = map(zoo.summary, (run.algorithm, run.folder, CONFIGS[name]()))
    assert random_states() == states
    assert live.total == saved.total == unbuilt.total > 0
    assert shapes(live) == shapes(saved) == shapes(unbuilt)
    assert "failed" not in str(live)


def test_a_stock_policy(trained):
    policy = trained("stock, old").algorithm.get_policy()
    before = outputs_of(policy.model)
    assert zoo.summary(policy).total == 137_222
    torch.testing.assert_close(policy.model.value_function(), before.values.flatten())


@pytest.mark.parametrize("stack", STACKS)
def test_a_section_for_each_policy(stack):
    config = two_players(stack).multi_agent(policies_to_train=["p0"])
    zoo.configure(config, "zoo_lstm", module_id="p1")
    text = str(zoo.summary(config))
    first, second, total = text.split("\n\n")
    assert first.startswith("p0: ")
    assert second.startswith("p1: SeparateLSTM")
    assert "not in policies_to_train" in second
    assert total.startswith("All policies: ")


@pytest.mark.parametrize("route", ROUTES)
def test_the_callback_prints_once(build_algo, capsys, route):
    config = use(config_for(route).callbacks(zoo.SummaryCallback), route, "zoo_fc", freeze="hidden")
    build_algo(config).train()
    assert capsys.readouterr().out.count("137,222 in total, 1,542 trainable") == 1


def test_from_the_shell(trained, capsys):
    assert main(["summary", str(trained("stock, new").folder)]) == 0
    assert "137,222 in total" in capsys.readouterr().out
    assert (
        main(["summary", "--model", "zoo_fc", "--env", "CartPole-v1", "-o", "freeze=hidden"]) == 0
    )
    assert "771 trainable" in capsys.readouterr().out
    assert main(["summary", "--model", "zoo_fc"]) == 2
    assert "--env ID" in capsys.readouterr().err
