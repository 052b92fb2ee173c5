"""`zoo.check` finds each mistake, and raises no false alarm."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Text, Tuple
from ray.rllib.algorithms.appo.torch.default_appo_torch_rl_module import DefaultAPPOTorchRLModule
from ray.rllib.algorithms.bc.torch.default_bc_torch_rl_module import DefaultBCTorchRLModule
from ray.rllib.algorithms.dqn.torch.default_dqn_torch_rl_module import DefaultDQNTorchRLModule
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.algorithms.sac.torch.default_sac_torch_rl_module import DefaultSACTorchRLModule
from ray.rllib.models import ModelCatalog
from ray.rllib.models.tf.tf_modelv2 import TFModelV2
from ray.rllib.models.torch.complex_input_net import ComplexInputNetwork
from ray.rllib.models.torch.fcnet import FullyConnectedNetwork
from ray.rllib.models.torch.visionnet import VisionNetwork
from torch import nn

import zoo
from zoo.checks.rules import RULES

from ..cases import MIXED_ACTIONS, flags, floats, pixels
from ..helpers import run_python
from ..own_network import Lopsided
from ..runs import MASKED, PREVIOUS, SCALED, VECTOR
from ..test_summaries import random_states
from . import gallery
from .gallery import BROKEN, BROKEN_MASKS, SOUND, Masked, Module, Plain, variant

OBSERVATIONS, ACTIONS = VECTOR
UNBOUNDED = Box(np.finfo(np.float32).min, np.finfo(np.float32).max, (7,))


def broken_rules(report):
    return {failure.rule for failure in report.failures}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_model_passes(name):
    zoo.testing.assert_contract(SOUND[name], UNBOUNDED, ACTIONS)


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
        (DefaultSACTorchRLModule, VECTOR, {}),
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
    "options_reach_the_constructor": (gallery.TakesOneOption, VECTOR, {"sise": 4}),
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
