import pytest
import torch
from gymnasium.spaces import Discrete
from torch import nn

import zoo
from zoo_tests.cases import floats
from zoo_tests.helpers import assert_close, outputs_of


@pytest.mark.parametrize("time", [1, 4])
def test_it_is_torchs_gru(time):
    ours, theirs = zoo.layers.GRU(3, 5), nn.GRU(3, 5, batch_first=True)
    theirs.load_state_dict(ours.state_dict())
    inputs, h = torch.randn(2, time, 3), torch.randn(2, 5)
    outputs, last = theirs(inputs, h[None])
    assert_close(ours(inputs, {"h": h}), (outputs, {"h": last[0]}))


def test_actor_and_critic_have_a_state_each():
    module = zoo.build("zoo_gru", floats(3), Discrete(2), lstm_cell_size=5)
    state = outputs_of(module).state
    assert state.keys() == {"actor", "critic"}
    assert not state["actor"]["h"].equal(state["critic"]["h"])


def test_an_fc_net_gives_it_its_encoders():
    source, target = (zoo.build(name, floats(3), Discrete(2)) for name in ("zoo_fc", "zoo_gru"))
    zoo.transfer(source, target)
    assert target.actor.mlp.layers[1].weight.equal(source.actor.layers[1].weight)
