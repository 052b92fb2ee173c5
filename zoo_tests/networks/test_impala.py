import math

import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module import RLModuleSpec
from torch.nn import functional

import zoo
from zoo_tests.cases import Case, floats, pixels
from zoo_tests.helpers import (
    INTERFACES,
    ROUTES,
    assert_close,
    build_as,
    count_parameters,
    model_of,
    noise_config,
    use,
)


def logits_of(module, observation):
    return module.forward_inference({"obs": observation})["action_dist_inputs"]


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize(
    ("shape", "actions", "options", "parameters", "features"),
    [
        ((64, 64, 3), 15, {}, 626_256, 2048),
        ((3, 64, 64), 15, {}, 626_256, 2048),
        ((64, 64, 3), 15, {"pooling": "average"}, 110_160, 32),
        ((72, 96, 16), 19, {"channels": [16, 32, 32, 32]}, 396_868, 960),
    ],
)
def test_parameter_counts(interface, shape, actions, options, parameters, features):
    model = build_as(interface, "zoo_impala", pixels(*shape), Discrete(actions), **options)
    assert count_parameters(model) == parameters
    assert model.shared.dense.in_features == features


@pytest.mark.parametrize("route", [*ROUTES, "spec"])
@pytest.mark.parametrize("algorithm", [PPOConfig, APPOConfig])
def test_parameter_count_inside_an_algorithm(build_algo, algorithm, route):
    case = Case("zoo_impala", pixels(64, 64, 3), Discrete(15))
    if route == "spec":
        config = noise_config("new", case, algorithm)
        config.rl_module(rl_module_spec=RLModuleSpec(zoo.ImpalaCNNModule))
    else:
        config = use(noise_config(route, case, algorithm), route, "zoo_impala")
    built = build_algo(config)
    assert count_parameters(model_of(built)) == 626_256
    if config.enable_rl_module_and_learner:
        module = built.learner_group._learner.module["default_policy"]
        assert count_parameters(module, trainable=True) == 626_256


def same_pool(maps):
    """TensorFlow's SAME rule, written out: what padding is needed goes mostly at the end."""
    padding = []
    for size in reversed(maps.shape[2:]):
        total = (math.ceil(size / 2) - 1) * 2 + 3 - size
        padding += [total // 2, total - total // 2]
    return functional.max_pool2d(functional.pad(maps, padding, value=-math.inf), 3, stride=2)


@pytest.mark.parametrize("plane", [(16, 16), (15, 15), (10, 7), (2, 1)])
def test_equals_the_papers_network(plane):
    module = zoo.build("zoo_impala", pixels(*plane, 3), Discrete(4), layout="channels_last")
    image = torch.randint(256, (2, *plane, 3), dtype=torch.uint8)
    maps = image.permute(0, 3, 1, 2) / 255
    for stage in module.shared.resnets[0].stages:
        maps = same_pool(torch.conv2d(maps, stage.conv.weight, stage.conv.bias, padding=1))
        for block in stage.blocks:
            maps = maps + block.conv2(block.conv1(maps.relu()).relu())
    features = module.shared.dense(maps.relu().permute(0, 2, 3, 1).flatten(1)).relu()
    assert_close(logits_of(module, image), module.policy_head(features))
    assert_close(module.compute_values({"obs": image}), module.value_head(features)[:, 0])


@pytest.mark.parametrize(
    ("space", "convert"),
    [
        (Box(0, 1, (9, 8, 6)), lambda image: image / 255),
        (pixels(6, 9, 8), lambda image: image.permute(0, 3, 1, 2)),
        (pixels(2, 3, 9, 8), lambda image: image.permute(0, 3, 1, 2).unflatten(1, (2, 3))),
        (pixels(2, 9, 8, 3), lambda image: image.unflatten(3, (2, 3)).movedim(3, 1)),
        (pixels(9, 8, 6), lambda image: image.float()),
    ],
    ids=["floats", "channels first", "stack, first", "stack, last", "bytes as floats"],
)
def test_the_same_picture_in_another_form(space, convert):
    image = torch.randint(256, (2, 9, 8, 6), dtype=torch.uint8)
    original = zoo.build("zoo_impala", pixels(9, 8, 6), Discrete(4), layout="channels_last")
    layout = "channels_first" if space.shape == (6, 9, 8) else "channels_last"
    layout = layout if len(space.shape) == 3 else None
    other = zoo.build("zoo_impala", space, Discrete(4), layout=layout)
    other.load_state_dict(original.state_dict())
    assert_close(logits_of(other, convert(image)), logits_of(original, image))


@pytest.mark.parametrize(
    ("shape", "channels"),
    [
        ((84, 84, 4), 4),
        ((4, 84, 84), 4),
        ((16, 8, 8), 16),
        ((3, 24, 32), 3),
        ((72, 96, 16), 16),
        ((3, 3, 2), 2),
        ((3, 3, 4), 4),
        ((16, 8, 1), 1),
        ((10, 5), 1),
    ],
)
def test_default_layout(shape, channels):
    module = zoo.build("zoo_impala", floats(*shape), Discrete(2))
    assert module.shared.resnets[0].stages[0].conv.in_channels == channels


def test_layout_by_key():
    space = Dict({"a": floats(6, 6, 7), "b": floats(5, 6, 7)})
    module = zoo.build("zoo_impala", space, Discrete(2), layout={"b": "channels_first"})
    assert [net.stages[0].conv.in_channels for net in module.shared.resnets] == [7, 5]
    with pytest.raises(ValueError, match=r"'bb', which is no image. Did you mean 'b'"):
        zoo.build("zoo_impala", space, Discrete(2), layout={"bb": "channels_first"})


@pytest.mark.parametrize(("high", "scale"), [(255, 255), (1, 1)])
def test_bytes_are_scaled_to_one(high, scale):
    module = zoo.build("zoo_impala", Box(0, high, (6, 6, 2), "uint8"), Discrete(2))
    assert module.shared.resnets[0].image.scale == scale


@pytest.mark.parametrize("name", ["zoo_impala", "zoo_cnn", "zoo_lstm"])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_a_picture_up_to_255_gives_the_same_policy_in_any_dtype(name, dtype):
    spaces = Box(0, 255, (9, 9, 3), dtype, seed=0), Discrete(4)
    original = zoo.build(name, pixels(9, 9, 3), Discrete(4))
    new, earlier = zoo.build(name, *spaces), zoo.build(name, *spaces, normalize_raw_images=False)
    image = spaces[0].sample().astype("uint8")
    for model in (new, earlier):
        model.load_state_dict(original.state_dict())
    expected = zoo.load(original).value(image)
    assert zoo.load(new).value(image) == pytest.approx(expected, abs=1e-6)
    assert zoo.load(earlier).value(image) != pytest.approx(expected, abs=1e-3)
    assert "normalize_raw_images=False" in str(zoo.transfer(earlier, new))


def test_warns_without_an_image(caplog):
    zoo.build("zoo_impala", floats(4), Discrete(2))
    assert "no image" in caplog.text
