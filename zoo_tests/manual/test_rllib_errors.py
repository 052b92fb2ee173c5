"""Each message on the page about RLlib's errors is one that RLlib really gives."""

import re
from pathlib import Path

import pytest
import torch
from gymnasium.spaces import Dict, Discrete
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.models.torch.fcnet import FullyConnectedNetwork

from zoo_tests.cases import floats, pixels
from zoo_tests.helpers import base_config, use
from zoo_tests.older_ray.installed import since
from zoo_tests.runs import VECTOR, config_for


class Headless(FullyConnectedNetwork):
    def __init__(self, obs_space, action_space, num_outputs, *arguments):
        super().__init__(obs_space, action_space, None, *arguments)


class WrongWidth(FullyConnectedNetwork):
    def forward(self, input_dict, state, seq_lens):
        return super().forward({"obs_flat": input_dict["obs_flat"][:, 1:]}, state, seq_lens)


class MaskedByLog(FullyConnectedNetwork):
    def forward(self, input_dict, state, seq_lens):
        logits, state = super().forward(input_dict, state, seq_lens)
        return logits + torch.log(input_dict["obs_flat"][:, :5]), state


class TupleState(FullyConnectedNetwork):
    def forward(self, input_dict, state, seq_lens):
        return super().forward(input_dict, state, seq_lens)[0], ()


class InAList(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        self.layers = [torch.nn.Linear(7, 5)]

    def compute_values(self, batch, embeddings=None):
        return self.layers[0](batch["obs"])[..., 0]


class Remembering(InAList):
    def setup(self):
        self.layers = torch.nn.ModuleList([torch.nn.Linear(7, 5)])

    def get_initial_state(self):
        return {"h": torch.zeros(1)}

    def _forward(self, batch, **kwargs):
        return {"action_dist_inputs": self.layers[0](batch["obs"]), "state_out": batch["state_in"]}


def old(model):
    return config_for("old").training(model={"custom_model": model})


def new(module):
    return config_for("new").rl_module(rl_module_spec=RLModuleSpec(module))


def observing(space, stack="new"):
    return config_for(stack, (space, VECTOR[1]))


CAUSES = {
    "option with the new API stack": lambda: use(config_for("new"), "string", "zoo_fc"),
    "Registry value for rllib_model/": lambda: old("zoo_nothing"),
    "You are using a stateful RLModule and are not providing a": lambda: new(Remembering),
    "should be float, or an instance of LearningRateSchedule": lambda: config_for("tf2"),
    "No default CNN configuration for obs shape": lambda: observing(pixels(30, 50, 3)),
    "Input type (unsigned char) and bias type (float)": lambda: observing(pixels(64, 64, 3)),
    "No default encoder config for obs space": lambda: observing(Dict(a=floats(2), b=Discrete(2))),
    "could not broadcast input array": lambda: observing(Dict(b=floats(2), a=floats(3)), "old"),
    "(<class 'numpy.int32'>) invalid": lambda: base_config("old").training(
        model={"custom_model": Headless}
    ),
    "mat1 and mat2 shapes cannot be multiplied": lambda: old(WrongWidth),
    "Expected parameter logits": lambda: old(MaskedByLog),
    "State output is not a list": lambda: old(TupleState),
    "optimizer got an empty parameter list": lambda: new(InAList),
}


def test_the_page_quotes_these_and_no_others():
    page = (Path(__file__).parents[2] / "docs/errors.md").read_text()
    assert re.findall(r"^\| `([^`]*)` \|", page, re.MULTILINE) == list(CAUSES)


@pytest.mark.parametrize("message", CAUSES)
@since("2.61", "The page quotes the newest Ray.")
def test_rllib_gives_the_message(build_algo, message):
    with pytest.raises(Exception, match=re.escape(message)):
        build_algo(CAUSES[message]()).train()
