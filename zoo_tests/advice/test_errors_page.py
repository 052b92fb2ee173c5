"""The fixes in docs/errors.md. `test_rllib_errors.py` shows that each cause gives its message."""

import re
from pathlib import Path

import pytest
import torch
from gymnasium.spaces import Dict
from gymnasium.wrappers import TransformReward
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2

import zoo
from zoo_tests.cases import flags, floats, masked
from zoo_tests.helpers import small, weights_of
from zoo_tests.manual.test_rllib_errors import CAUSES, InAList, new, observing, old

from .following import assert_trains, config_of, noise

ROWS = re.findall(
    r"^\| `([^`]*)` \|.*\| (.*) \|$",
    (Path(__file__).parents[2] / "docs/errors.md").read_text(),
    re.MULTILINE,
)


class Sound(TorchModelV2, torch.nn.Module):
    """Its layer is sized from the space and `num_outputs`, and its state is a list."""

    def __init__(self, obs_space, action_space, num_outputs, *arguments):
        TorchModelV2.__init__(self, obs_space, action_space, num_outputs, *arguments)
        torch.nn.Module.__init__(self)
        self.layer = torch.nn.Linear(obs_space.shape[0], num_outputs + 1)

    def forward(self, input_dict, state, seq_lens):
        self.outputs = self.layer(input_dict["obs_flat"])
        return self.outputs[:, 1:], []

    def value_function(self):
        return self.outputs[:, 0]


class InAModuleList(InAList):
    def setup(self):
        self.layers = torch.nn.ModuleList([torch.nn.Linear(7, 5)])

    def _forward(self, batch, **kwargs):
        return {"action_dist_inputs": self.layers[0](batch["obs"])}


def configure(name):
    return lambda config: zoo.configure(config, name, **small(name))


def old_stack(config):
    return config.api_stack(
        enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False
    )


def with_max_seq_len(config):
    return config.rl_module(model_config={"max_seq_len": 4})


def with_mask(stack):
    return observing(masked(floats(7), flags(5)), stack)


FIXES = [
    ("option with the new API stack", "zoo.configure(config)", zoo.configure),
    ("option with the new API stack", "api_stack", old_stack),
    ("Registry value", "zoo.configure", configure("zoo_fc")),
    ("stateful RLModule", "model_config", with_max_seq_len),
    ("LearningRateSchedule", "TensorFlow model", configure("zoo_fc_tf")),
    ("No default CNN", "zoo_impala", configure("zoo_impala")),
    ("No default CNN", "zoo_cnn", configure("zoo_cnn")),
    ("unsigned char", "zoo_impala", configure("zoo_impala")),
    ("unsigned char", "zoo_cnn", configure("zoo_cnn")),
    ("No default encoder", "any zoo model", configure("zoo_fc")),
    ("could not broadcast", "zoo.configure", configure("zoo_fc")),
    ("could not broadcast", "sort", lambda _: observing(Dict(a=floats(3), b=floats(2)), "old")),
    ("int32'>) invalid", "num_outputs", lambda c: c.training(model={"custom_model": Sound})),
    (
        "mat1 and mat2",
        "the space",
        lambda _: with_mask("old").training(model={"custom_model": Sound}),
    ),
    ("Expected parameter", "zoo model", lambda _: configure("zoo_masked")(with_mask("old"))),
    ("State output", "a list", lambda _: old(Sound)),
    ("empty parameter list", "nn.ModuleList", lambda _: new(InAModuleList)),
]


@pytest.mark.parametrize(
    ("words", "fix_words", "fix"), FIXES, ids=[f"{a}, {b}" for a, b, _ in FIXES]
)
def test_a_fix(ray_cluster, words, fix_words, fix):
    [(message, advice)] = [row for row in ROWS if words in row[0]]
    assert fix_words in advice
    assert_trains(fix(CAUSES[message]()))


def test_every_message_has_a_fix_here():
    assert all(any(words in message for words, *_ in FIXES) for message in CAUSES)


@pytest.mark.parametrize(
    ("clip", "normalizes", "learns"), [(10, False, False), (1e9, False, True), (10, True, True)]
)
def test_a_critic_that_learns_nothing(build_algo, clip, normalizes, learns):
    config = config_of(env=lambda: TransformReward(noise(), lambda _: 100.0))
    config.training(vf_clip_param=clip)
    algorithm = build_algo(zoo.configure(config, "zoo_fc", normalize_values=normalizes))
    before = weights_of(algorithm)["value_head.weight"]
    algorithm.train()
    assert (weights_of(algorithm)["value_head.weight"] != before).any() == learns
