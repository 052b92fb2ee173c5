"""What works with any torch module works with the zoo's."""

import copy
import pickle

import pytest
import torch
from gymnasium.spaces import Dict, Discrete, MultiDiscrete
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.core.rl_module import RLModuleSpec

import zoo
from zoo.registry import torch_models
from zoo_tests.cases import MIXED_ACTIONS, flags, floats, pixels
from zoo_tests.helpers import assert_close, outputs_of, small
from zoo_tests.own_network import Lopsided

SPACE = Dict(action_mask=flags(5), load=floats(2), phase=Discrete(3), view=pixels(4, 4, 3))
ACTIONS = MultiDiscrete([2, 3])
GATED = {"gate": {"key": "load", "above": 0}, "idle_action": [0, 0]}


def through_pickle(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("clone", [through_pickle, copy.deepcopy, copy.copy])
@pytest.mark.parametrize("api", ["rlmodule", "modelv2"])
@pytest.mark.parametrize("name", [*torch_models(), "lopsided"])
def test_copies(own_registry, name, api, clone):
    zoo.register("lopsided", Lopsided)
    model = zoo.build(name, SPACE, ACTIONS, api, **small(name) | GATED)
    expected, copied = outputs_of(model), clone(model)
    assert type(copied) is type(model)
    assert_close(outputs_of(copied), expected)


def test_a_pickled_module_draws_nested_actions():
    module = through_pickle(zoo.build("zoo_fc", floats(2), MIXED_ACTIONS))
    logits = module.forward_exploration({"obs": torch.ones(7, 2)})["action_dist_inputs"]
    actions = module.get_exploration_action_dist_cls().from_logits(logits).sample()
    assert actions[2]["a"].shape == (7, 2)


@pytest.mark.parametrize("algorithm", [DQNConfig, SACConfig])
def test_off_policy_modules(algorithm):
    actions, settings = (
        Discrete(2) if algorithm is DQNConfig else floats(2),
        algorithm().model_config,
    )
    module = RLModuleSpec(zoo.FreezableFCModule, floats(3), actions, model_config=settings).build()
    batch = {"obs": torch.rand(4, 3)}
    values = module.compute_values(batch)
    assert_close(through_pickle(module).compute_values(batch), values)
    torch.testing.assert_close(
        module.half().compute_values(batch).float(), values, atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("options", [{}, GATED], ids=["ungated", "gated"])
@pytest.mark.parametrize("api", ["rlmodule", "modelv2"])
@pytest.mark.parametrize("name", torch_models())
def test_other_precisions(name, api, options, dtype):
    options = small(name) | (GATED if "gate" in small(name) else options)
    model = zoo.build(name, SPACE, ACTIONS, api, **options)
    expected, found = outputs_of(model), outputs_of(model.to(dtype))
    torch.testing.assert_close(found[:2], expected[:2], atol=0.01, rtol=0.05, check_dtype=False)
