"""`zoo.check` finds each mistake, and raises no false alarm."""

import copy

import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Text, Tuple
from ray.rllib.algorithms.appo.torch.default_appo_torch_rl_module import DefaultAPPOTorchRLModule
from ray.rllib.algorithms.bc.torch.default_bc_torch_rl_module import DefaultBCTorchRLModule
from ray.rllib.algorithms.dqn.torch.default_dqn_torch_rl_module import DefaultDQNTorchRLModule
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.algorithms.sac.sac_torch_model import SACTorchModel
from ray.rllib.algorithms.sac.torch.default_sac_torch_rl_module import DefaultSACTorchRLModule
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.models import MODEL_DEFAULTS, ModelCatalog
from ray.rllib.models.tf.tf_modelv2 import TFModelV2
from ray.rllib.models.torch.complex_input_net import ComplexInputNetwork
from ray.rllib.models.torch.fcnet import FullyConnectedNetwork
from ray.rllib.models.torch.visionnet import VisionNetwork
from torch import nn

import zoo
from zoo.checks import judging
from zoo.checks.rules import RULES
from zoo.cli import main
from zoo_tests.cases import MIXED_ACTIONS, flags, floats, pixels
from zoo_tests.helpers import run_python
from zoo_tests.older_ray.installed import since
from zoo_tests.own_network import Lopsided
from zoo_tests.runs import MASKED, PREVIOUS, SCALED, VECTOR
from zoo_tests.summaries.test_summaries import random_states

from . import gallery
from .gallery import BROKEN, BROKEN_MASKS, NOTED, SOUND, Masked, Module, Plain, variant

OBSERVATIONS, ACTIONS = VECTOR
UNBOUNDED = Box(np.finfo(np.float32).min, np.finfo(np.float32).max, (7,))


def broken_rules(report):
    return {failure.rule for failure in report.failures}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_model_passes(name):
    report = zoo.check(SOUND[name], UNBOUNDED, ACTIONS)
    assert report.ok, report
    assert name in NOTED or "draw" in name or not (report.notes or report.unchecked), report


@pytest.mark.parametrize("name", NOTED)
def test_what_is_legal_but_usually_a_mistake_is_a_note(name):
    model_class, note = NOTED[name]
    report = zoo.check(model_class, *VECTOR)
    assert report.ok, report
    assert note in " ".join(report.notes), report


def test_a_column_from_elsewhere_is_no_fault():
    head = variant(Module, _forward=lambda m, b, **_: {"action_dist_inputs": m.policy(b["shared"])})
    report = zoo.check(head, *VECTOR)
    assert report.ok, report
    assert "the column 'shared'" in report.unchecked["forward_runs"]


@pytest.mark.parametrize(
    "name",
    ["late layer", "no critic", "stale values", "wrong input size", "temperature in place"],
)
def test_no_rule_depends_on_another(name, monkeypatch):
    def verdict(rules):
        monkeypatch.setattr(judging, "RULES", rules)
        return zoo.check(BROKEN[name][0], *VECTOR).failures

    together = verdict(RULES)
    assert verdict(RULES[::-1]) == together[::-1]
    assert [failure for rule in RULES for failure in verdict([rule])] == together


def test_the_callers_layers_keep_their_weights():
    layer = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8))
    nn.init.zeros_(layer[0].weight)
    before = copy.deepcopy(layer.state_dict())
    assert zoo.check(variant(Plain, adjust=lambda self: self.body.append(layer)), *VECTOR).ok
    torch.testing.assert_close(layer.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("model_class", "spaces", "options"),
    [
        (Masked, MASKED, {}),
        (Lopsided, MASKED, {"size": 3}),
        ("zoo_lstm_tf", MASKED, {"lstm_cell_size": 3}),
        (FullyConnectedNetwork, (Dict({"a": Discrete(3), "b": floats(2)}), MIXED_ACTIONS), {}),
        (FullyConnectedNetwork, (OBSERVATIONS, floats(2)), {"free_log_std": True}),
        (FullyConnectedNetwork, SCALED, {"use_lstm": True, **PREVIOUS}),
        (FullyConnectedNetwork, VECTOR, {"use_attention": True}),
        (VisionNetwork, (pixels(42, 42, 3), ACTIONS), {}),
        (ComplexInputNetwork, (Tuple([floats(42, 42, 3), floats(4)]), ACTIONS), {}),
        (DefaultPPOTorchRLModule, (OBSERVATIONS, MIXED_ACTIONS), {}),
        (DefaultPPOTorchRLModule, (OBSERVATIONS, MultiDiscrete([2, 3])), {"use_lstm": True}),
        (DefaultPPOTorchRLModule, (floats(42, 42, 3), floats(2)), {"vf_share_layers": True}),
        (DefaultAPPOTorchRLModule, VECTOR, {}),
        (DefaultBCTorchRLModule, VECTOR, {}),
        (DefaultDQNTorchRLModule, VECTOR, {}),
        (DefaultDQNTorchRLModule, VECTOR, {"use_lstm": True}),
        (
            DefaultPPOTorchRLModule,
            VECTOR,
            {"model_config": DefaultModelConfig(max_seq_len=2, use_lstm=True)},
        ),
        (
            SACTorchModel,
            VECTOR,
            dict.fromkeys(["policy_model_config", "q_model_config"], MODEL_DEFAULTS),
        ),
        pytest.param(DefaultSACTorchRLModule, VECTOR, {}, marks=since("2.49", "No discrete SAC.")),
        (DefaultSACTorchRLModule, (OBSERVATIONS, floats(2)), {}),
    ],
)
def test_rllibs_models_and_every_kind_of_argument(model_class, spaces, options):
    zoo.testing.assert_contract(model_class, *spaces, **options)


@pytest.mark.parametrize("name", BROKEN)
def test_one_mistake(name):
    model_class, rules = BROKEN[name]
    report = zoo.check(model_class, *VECTOR)
    assert rules[0] in broken_rules(report), report
    assert ... in rules or broken_rules(report) == set(rules), report


@pytest.mark.parametrize("name", BROKEN_MASKS)
def test_one_mistake_in_masking(name):
    mask, rules = BROKEN_MASKS[name]
    report = zoo.check(variant(Masked, mask=mask), *MASKED)
    assert broken_rules(report) == set(rules), report


SPECIAL = {
    "options_reach_the_constructor": (gallery.ReadsItsConfig, VECTOR, {"size": 4, "scale": 2}),
    "preprocessor_keeps_the_entries_apart": (
        FullyConnectedNetwork,
        (Dict(b=floats(2), a=floats(2)), ACTIONS),
        {},
    ),
    "actions_can_be_drawn": (Module, (OBSERVATIONS, MultiDiscrete([2, 3])), {}),
}


@pytest.mark.parametrize("rule", SPECIAL)
def test_a_mistake_that_needs_its_spaces_or_options(rule):
    model_class, spaces, options = SPECIAL[rule]
    assert broken_rules(zoo.check(model_class, *spaces, **options)) == {rule}


def test_the_gallery_breaks_every_rule():
    broken = {rules[0] for _, rules in [*BROKEN.values(), *BROKEN_MASKS.values()]} | set(SPECIAL)
    assert broken == {"constructor_runs", *(rule.name for rule in RULES)}


def test_five_mistakes_at_once():
    report = zoo.check(gallery.ForumImpala, Box(0, 255, (16, 16, 3)), Discrete(15))
    seen = {failure.rule: failure.seen for failure in report.failures}
    assert seen.pop("weights_are_saved_and_restored").startswith("outputs that differ")
    assert seen == {
        "num_outputs_is_kept": "None",
        "logits_have_the_right_shape": "[12, 256]",
        "values_have_the_right_shape": "[3072]",
        "layers_are_registered": "RLlib neither trains nor saves stages.0.weight, stages.0.bias, "
        "stages.1.weight, stages.1.bias",
        "input_is_unchanged": "obs changed in place",
    }
    with_bytes = zoo.check(gallery.ForumImpala, pixels(16, 16, 3), Discrete(15))
    assert "in place if the bytes came as floats" in str(with_bytes)


class Keras(TFModelV2):
    def __init__(self, obs_space, action_space, num_outputs, model_config, name):
        super().__init__(obs_space, action_space, num_outputs, model_config, name)
        inputs = keras.Input(7)
        features = self.encode(inputs)
        heads = [keras.layers.Dense(size)(features) for size in (num_outputs, 1)]
        self.base_model = keras.Model(inputs, heads)

    def encode(self, inputs):
        features = keras.layers.BatchNormalization()(keras.layers.Dense(8, "tanh")(inputs))
        return keras.layers.Dropout(0.5)(features)

    def finish(self, logits):
        return logits

    def forward(self, input_dict, state, seq_lens):
        logits, self.values = self.base_model(input_dict["obs"], training=input_dict.is_training)
        return self.finish(logits), state

    def value_function(self):
        return tf.reshape(self.values, [-1])


def stopped(trainable):
    return lambda _, x: tf.stop_gradient(keras.layers.Dense(8, trainable=trainable)(x))


@pytest.mark.parametrize(
    ("methods", "rule"),
    [
        ({}, None),
        ({"encode": stopped(trainable=False)}, None),
        ({"encode": stopped(trainable=True)}, "gradients_reach_what_should_train"),
        ({"value_function": lambda self: self.values}, "values_have_the_right_shape"),
        ({"finish": lambda _, x: x * int(x.numpy().size > 0)}, "every_way_of_calling_runs"),
        ({"finish": lambda _, x: x - tf.reduce_mean(x, axis=0)}, "rows_are_independent"),
        ({"finish": lambda _, x: tf.stop_gradient(x)}, "gradients_reach_what_should_train"),
        ({"finish": lambda _, x: keras.layers.Dense(5)(x)}, "layers_are_registered"),
    ],
)
def test_tensorflow_models(methods, rule):
    report = zoo.check(variant(Keras, **methods), *VECTOR)
    assert rule in broken_rules(report) if rule else report.ok, report


STOCK_KERAS = """
import ray, zoo
from ray.rllib.models.tf.fcnet import FullyConnectedNetwork
from ray.rllib.models.tf.visionnet import VisionNetwork
from zoo_tests.cases import pixels
from zoo_tests.runs import VECTOR

zoo.testing.assert_contract(FullyConnectedNetwork, *VECTOR)
zoo.testing.assert_contract(FullyConnectedNetwork, *VECTOR, use_lstm=True)
zoo.testing.assert_contract(VisionNetwork, pixels(42, 42, 3), VECTOR[1])
print(ray.is_initialized())
"""


@pytest.mark.full_suite
@pytest.mark.slow
def test_rllibs_keras_models_pass_and_no_ray_starts():
    shown = run_python("-c", STOCK_KERAS, tensorflow=True, TF_USE_LEGACY_KERAS="1")
    assert shown.split() == ["False"]


def test_the_report():
    def fail(*_):
        raise KeyError("<script>")

    states, report = random_states(), zoo.check(variant(Plain, finish=fail), *VECTOR)
    assert random_states() == states
    [failure] = report.failures
    assert not report
    assert failure.seen.startswith("KeyError: '<script>' (test_check.py, line ")
    assert f"expected: no error\n  seen:     {failure.seen}\n  fix:" in str(report)
    assert "Not checked, since a failure above is in its way: " in str(report)
    assert "&lt;script&gt;" in report._repr_html_()
    assert "<script>" not in report._repr_html_()
    with pytest.raises(AssertionError, match="Plain: 1 fault"):
        zoo.testing.assert_contract(variant(Plain, finish=fail), *VECTOR)


def test_a_name_from_rllibs_catalog_and_another_mask_key():
    ModelCatalog.register_custom_model("their_fc", FullyConnectedNetwork)
    space = Dict({"legal": flags(5), "x": floats(2)})
    assert zoo.check("their_fc", space, ACTIONS).ok
    report = zoo.check("their_fc", space, ACTIONS, mask_key="legal")
    assert broken_rules(report) == {"illegal_actions_have_no_probability"}


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("zoo_lsmt", *VECTOR), ValueError, "Did you mean 'zoo_lstm'"),
        ((nn.Linear, *VECTOR), TypeError, "a model extends TorchRLModule"),
        ((nn.Linear(1, 1), *VECTOR), TypeError, "class or name"),
        ((Plain, Text(3), ACTIONS), ValueError, "no fixed size"),
    ],
)
def test_a_mistake_in_the_call_is_raised(arguments, error, message):
    with pytest.raises(error, match=message):
        zoo.check(*arguments)


def test_an_embedding_table_that_is_one_entry_short():
    def with_table(size):
        return variant(
            Plain,
            adjust=lambda self: setattr(self, "body", nn.EmbeddingBag(size, gallery.WIDTH)),
        )

    tokens = Box(0, 5000, (3,), np.int64)
    assert zoo.check(with_table(5001), tokens, ACTIONS).ok
    assert broken_rules(zoo.check(with_table(5000), tokens, ACTIONS)) == {"forward_runs"}


def needs_a_width(self):
    assert self.model_config["width"]
    Module.setup(self)


def takes_only_a_depth(self, *arguments, **options):
    assert options.keys() <= {"depth"}, f"Invalid: {[*options]}"
    Plain.__init__(self, *arguments)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("zoo_fc", {"fcnet_hidden": [8]}, "Did you mean 'fcnet_hiddens'"),
        ("zoo_fc_tf", {"fcnet_hidden": [8]}, "Did you mean 'fcnet_hiddens'"),
        ("zoo_fc", {"fcnet_activation": "rleu"}, "Did you mean 'relu'"),
        ("zoo_fc", {"freeze": "trunk"}, "matches no layer"),
        (Lopsided, {"sise": 3}, "Did you mean 'size'"),
        (gallery.TakesOneOption, {"sise": 4}, "no option 'sise'. Did you mean 'size'"),
        (variant(Module, setup=needs_a_width), {"widht": 4}, "Did you mean 'width'"),
        (variant(Plain, __init__=takes_only_a_depth), {"dept": 4}, "Did you mean 'depth'"),
        (variant(Plain, __init__=takes_only_a_depth), {"colour": 4}, "no option 'colour'"),
        (Plain, {"custom_action_dist": "nobodys"}, "No action distribution is registered"),
    ],
)
def test_an_option_that_the_model_refuses_is_the_callers_mistake(model, options, message):
    with pytest.raises(ValueError, match=message):
        zoo.check(model, *VECTOR, **options)


@pytest.mark.parametrize("model", [Plain, Module])
def test_a_misspelt_option_that_the_model_ignores_is_a_warning(model, caplog):
    report = zoo.check(model, *VECTOR, fcnet_hidden=[8])
    assert report.ok
    assert report.notes == [record.message for record in caplog.records if "zoo" in record.name]
    assert "Did you mean 'fcnet_hiddens'" in report.notes[0]


def test_a_right_option_does_not_excuse_the_constructor():
    def setup(self):
        raise ValueError(f"width is {self.model_config['width']}")

    report = zoo.check(variant(Module, setup=setup), *VECTOR, width=3, colour=4)
    assert broken_rules(report) == {"constructor_runs"}


@pytest.mark.parametrize(("option", "status"), [("size=4", 1), ("sise=4", 2)])
def test_the_exit_status_for_a_misspelt_option(option, status):
    """The model does not fit CartPole."""
    model = f"{gallery.__name__}:TakesOneOption"
    assert main(["check", model, "--env", "CartPole-v1", "-o", option]) == status
    assert main(["check", "zoo_fc", "--env", "CartPole-v1", "-o", option]) == 2
