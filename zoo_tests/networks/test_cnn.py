import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from hypothesis import given
from hypothesis import strategies as st
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from torch import nn

import zoo
from zoo_tests.cases import floats, pixels
from zoo_tests.helpers import assert_close, count_parameters


def copy_in_order(source, target):
    pairs = zip(source.parameters(), target.parameters(), strict=True)
    for theirs, ours in pairs:
        ours.data.copy_(theirs.reshape(ours.shape))


@pytest.mark.parametrize("shape", [(84, 84, 4), (4, 84, 84)])
def test_the_nature_cnns_weights(shape):
    assert count_parameters(zoo.build("zoo_cnn", pixels(*shape), Discrete(6)).shared) == 1_684_128


def test_the_nature_cnns_arithmetic():
    layers = [nn.Conv2d(4, 32, 8, 4), nn.Conv2d(32, 64, 4, 2), nn.Conv2d(64, 64, 3)]
    convs = nn.Sequential(*(layer for conv in layers for layer in (conv, nn.ReLU())))
    tower = zoo.build("zoo_cnn", pixels(84, 84, 4), Discrete(6)).shared
    copy_in_order(convs, tower.stacks)
    frames = torch.randint(256, (2, 84, 84, 4)).float()
    maps = convs(frames.permute(0, 3, 1, 2) / 255).permute(0, 2, 3, 1)
    assert_close(tower({"observation": frames}), tower.dense(maps.flatten(1)).relu())


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((20, 20, 3), {"conv_filters": [[4, 4, 2], [8, 3, 2], [16, 5, 1, "valid"]]}),
        (
            (13, 18, 2),
            {"conv_filters": [[4, [3, 4], [2, 3]], [5, 2, 2]], "conv_activation": "tanh"},
        ),
        ((9, 9, 1), {"conv_filters": [[4, 3, 2]], "head_fcnet_hiddens": [7, 5]}),
    ],
)
def test_with_filters_it_is_rllibs_cnn_layer_for_layer(shape, options):
    spaces = Box(0, 1, shape), Discrete(3)
    settings = DefaultModelConfig(vf_share_layers=True, **options)
    stock = RLModuleSpec(DefaultPPOTorchRLModule, *spaces, model_config=settings).build()
    ours = zoo.build("zoo_cnn", *spaces, **options)
    copy_in_order(stock.encoder, ours.shared)
    copy_in_order(stock.pi, ours.policy_head)
    copy_in_order(stock.vf, ours.value_head)
    batch = {"obs": torch.rand(4, *shape)}
    assert_close(*(x.forward_inference(batch)["action_dist_inputs"] for x in (ours, stock)))
    assert_close(ours.compute_values(batch), stock.compute_values(batch))


@given(st.integers(1, 35), st.integers(1, 60))
def test_a_small_image_gets_filters_that_see_every_pixel(height, width):
    module = zoo.build("zoo_cnn", floats(height, width), Discrete(2), conv_activation="linear")
    image = torch.rand(1, height, width, requires_grad=True)
    module.shared({"observation": image}).sum().backward()
    assert image.grad.all()


def test_the_summary_shows_filters_that_rebuild_the_same_convolutions():
    space = Dict({"map": pixels(12, 5, 3), "speed": floats(1)})
    filters = [[32, 3, [2, 1]], [64, 3, 1], [64, 3, 1]]
    module = zoo.build("zoo_cnn", space, Discrete(2))
    assert f"conv_filters={filters}" in str(zoo.summary(module))
    rebuilt = zoo.build("zoo_cnn", space, Discrete(2), conv_filters=filters)
    assert zoo.transfer(module, rebuilt).skipped == {}


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ([[8, 9, 1, "valid"]], r"too large.* 'observation', \[8, 8\]"),
        ([[8, 3]], r"\[channels, kernel, stride\]"),
        ([[8, 3, 0]], r"\[channels, kernel, stride\]"),
        ([], "conv_filters"),
    ],
)
def test_bad_filters(filters, message):
    with pytest.raises(ValueError, match=message):
        zoo.build("zoo_cnn", pixels(8, 8, 3), Discrete(2), conv_filters=filters)
