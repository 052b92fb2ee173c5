"""`layout` by entry means the same in every model that has the option."""

import pytest
from gymnasium.spaces import Dict, Discrete
from ray.rllib.algorithms.dqn import DQNConfig

import zoo
from zoo.registry import lookup, torch_models
from zoo_tests.cases import pixels
from zoo_tests.helpers import module_of, small

NAMES = [name for name in torch_models() if "layout" in lookup(name).Options.types()]
SPACES = Dict(camera=pixels(8, 8, 3), state=pixels(5, 6, 7)), Discrete(2)
FIRST = {"layout": {"state": "channels_first"}}


@pytest.mark.parametrize("name", NAMES)
def test_it_may_name_an_entry_of_the_critics(name):
    module = zoo.build(name, *SPACES, **small(name), **FIRST, critic_keys=["state"])
    assert "6 x 7" in str(zoo.summary(module))


@pytest.mark.parametrize("name", NAMES)
def test_a_misspelt_entry_is_refused(name):
    with pytest.raises(ValueError, match=r"'stat', which is no image\. Did you mean 'state'"):
        zoo.build(name, *SPACES, **small(name), layout={"stat": "channels_first"})


@pytest.mark.parametrize("name", ["zoo_lstm", "zoo_gru", "zoo_attention"])
def test_it_does_not_hide_a_memory_from_dqn(name):
    config = zoo.configure(DQNConfig(), name, **small(name), **FIRST)
    assert module_of(config, SPACES).is_stateful()
