import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from ray.rllib.core.rl_module import RLModuleSpec

import zoo
from zoo.layers import Grid
from zoo_tests.helpers import count_parameters

MINATAR, MINIGRID = Box(0, 1, (10, 10, 4), bool), Box(0, 255, (7, 7, 3), np.uint8)


def encoder_of(module):
    return module.actor.encoders["observation"]


@pytest.mark.parametrize(
    ("space", "is_grid"),
    [
        (MINATAR, True),
        (MINIGRID, True),
        (Box(0, 1, (8, 8, 111), bool), True),
        (Box(0, 255, (20, 20), np.uint8), True),
        (Box(0, 255, (10, 160, 3), np.uint8), False),
        (Box(0, 255, (4, 84, 84), np.uint8), False),
    ],
)
def test_a_small_image_is_a_grid(space, is_grid):
    encoder = encoder_of(zoo.build("zoo_auto", space, Discrete(2)))
    assert type(encoder) is (Grid if is_grid else zoo.ConvEncoder)


def test_minatars_encoder_is_small():
    assert count_parameters(encoder_of(zoo.build("zoo_auto", MINATAR, Discrete(6)))) < 140_000


def test_neighbouring_tile_numbers_start_far_apart_and_neighbouring_shades_near():
    encoder = encoder_of(zoo.build("zoo_auto", MINIGRID, Discrete(2)))
    values = torch.tensor([4, 5, 200, 201])[:, None, None, None].expand(4, 7, 7, 3)
    door, key, shade, next_shade = encoder({"observation": values})
    assert (door - key).norm() > 0.3 * door.norm()
    assert (shade - next_shade).norm() < 0.05 * shade.norm()


def test_a_model_with_no_stored_defaults_keeps_its_cnn():
    spec = RLModuleSpec(zoo.AutoNetModule, observation_space=MINATAR, action_space=Discrete(2))
    assert type(encoder_of(spec.build())) is zoo.ConvEncoder


@pytest.mark.parametrize("space", [MINATAR, MINIGRID, Box(-3, 9, (2, 3, 3), np.int64)])
@pytest.mark.parametrize("memory", [None, "gru"])
def test_the_contract(space, memory):
    options = {"encoders": {"observation": "grid"}, "fcnet_hiddens": [8], "memory": memory}
    zoo.testing.assert_contract("zoo_auto", space, Discrete(3), **options)
