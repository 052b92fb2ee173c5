import torch
from gymnasium.spaces import Discrete
from torch.nn.functional import layer_norm

import zoo
from zoo_tests.cases import floats
from zoo_tests.helpers import assert_close, count_parameters


def test_the_papers_block():
    module = zoo.build("zoo_simba", floats(3), Discrete(2))
    blocks = [*module.actor.blocks, *module.critic.blocks]
    assert [count_parameters(block) for block in blocks] == [131_968] * 3


def test_the_arithmetic():
    tower, x = (
        zoo.build("zoo_simba", floats(3), Discrete(2), actor_width=4).actor,
        torch.randn(5, 3),
    )
    [block], features = tower.blocks, tower.project(x)
    features = features + block.narrow(block.widen(layer_norm(features, [4])).relu())
    assert_close(tower({"observation": x}), layer_norm(features, [4]))
