"""What a new model's spaces leave open is settled by one rule, or asked. A stored one is not."""

import pytest
from gymnasium.spaces import Dict, Discrete, MultiDiscrete
from ray.rllib.core.rl_module import RLModuleSpec
from torch import nn

import zoo
from zoo.registry import lookup, torch_models
from zoo_tests.cases import flags, floats, pixels
from zoo_tests.helpers import STACKS, model_of, module_of, small
from zoo_tests.runs import config_for

WITH_LAYOUT = [name for name in torch_models() if "layout" in lookup(name).Options.types()]
CARS = floats(5, 3), Discrete(5)


def channels_of(model):
    """Those that the first layer reads."""
    for layer in model.modules():
        if isinstance(layer, zoo.BoardEncoder):
            return layer.table.size
        if isinstance(layer, zoo.layers.Grid):
            return layer.image.channels
        if isinstance(layer, nn.Conv2d):
            return layer.in_channels
    raise AssertionError


@pytest.mark.parametrize("name", WITH_LAYOUT)
def test_one_rule_for_all_models(name):
    shapes = {(4, 4, 16): 16, (16, 4, 4): 16, (3, 5, 5): 3, (6, 7, 2): 2, (2, 6, 7): 2}
    shapes |= {(18, 24, 6): 6, (6, 18, 24): 6}
    for shape, channels in shapes.items():
        assert channels_of(zoo.build(name, pixels(*shape), Discrete(2), **small(name))) == channels
    for shape in [(8, 8, 8), (5, 6, 7), (2, 9, 3)]:
        with pytest.raises(ValueError, match=r"ambiguous.*'channels_last'.*'channels_first'"):
            zoo.build(name, pixels(*shape), Discrete(2), **small(name))


@pytest.mark.parametrize("stack", STACKS)
def test_configure_states_the_layout_for_the_checkpoint(build_algo, tmp_path, stack):
    space = Dict(board=pixels(4, 4, 16), other=pixels(5, 6, 7))
    config = config_for(stack, (space, Discrete(2)))
    with pytest.raises(ValueError, match="layout of 'other'"):
        zoo.configure(config, "zoo_cnn")
    algorithm = build_algo(zoo.configure(config, "zoo_cnn", layout={"other": "channels_first"}))
    assert channels_of(model_of(algorithm)) == 16
    algorithm.save(str(tmp_path))
    assert zoo.summary(tmp_path) == zoo.summary(algorithm)


def test_an_array_that_is_read_as_no_image_needs_no_layout():
    module = zoo.build("zoo_auto", pixels(5, 6, 7), Discrete(2), encoders={"observation": "flat"})
    assert "flat" in str(zoo.summary(module))


def test_a_model_with_no_stated_layout_keeps_its_reading(tmp_path, caplog):
    spaces = pixels(4, 4, 16), Discrete(2)
    stored = RLModuleSpec(zoo.PlainCNNModule, *spaces, model_config={}).build()
    assert channels_of(stored) == 4
    assert "is read as channels_first" in caplog.text
    zoo.load(stored).save(file := tmp_path / "stored.safetensors")
    config = zoo.configure(config_for("new", spaces), "zoo_cnn", weights=file, freeze="hidden")
    assert zoo.summary(config).total == zoo.summary(file).total
    assert channels_of(module_of(config, spaces)) == 4


@pytest.mark.parametrize(
    ("name", "spaces", "options", "answer"),
    [
        ("zoo_set", CARS, {}, "observation"),
        ("zoo_set", (floats(5, 3), Discrete(6)), {}, "observation"),
        ("zoo_set", (floats(2, 3), Discrete(2)), {}, "observation"),
        ("zoo_set", (floats(5, 3), MultiDiscrete([2, 5])), {}, {"1": "observation"}),
        ("zoo_auto", CARS, {"encoders": {"observation": "set"}}, "observation"),
        ("zoo_graph", (Dict(nodes=floats(5, 3), adj=flags(5, 5)), Discrete(5)), {}, "nodes"),
    ],
)
def test_a_choice_that_may_be_among_rows_is_asked_about(name, spaces, options, answer):
    makers = [
        lambda **more: zoo.build(name, *spaces, **options, **more),
        lambda **more: zoo.configure(config_for("new", spaces), name, **options, **more),
    ]
    for make in makers:
        with pytest.raises(ValueError, match="ambiguous") as error:
            make()
        assert f"points_to={answer!r}" in str(error.value)
        assert "points_to=None" in str(error.value)
        make(points_to=answer)
        make(points_to=None)


def test_a_stored_model_and_a_board_that_sees_its_cells_are_not_asked(tmp_path, caplog):
    stored = RLModuleSpec(zoo.SetNetModule, *CARS, model_config={}).build()
    stored.save_to_path(tmp_path)
    assert zoo.load(tmp_path).act(CARS[0].low) in CARS[1]
    zoo.configure(config_for("new", CARS), "zoo_set", weights=tmp_path)
    zoo.build("zoo_board", pixels(3, 3, 2), Discrete(9))
    assert "points_to" not in caplog.text


@pytest.mark.parametrize("stack", STACKS)
def test_rllibs_action_mask_key_names_the_mask(build_algo, stack):
    config = config_for(stack, (Dict(legal=flags(5), x=floats(2)), Discrete(5)))
    agent = zoo.load(
        build_algo(zoo.configure(config.environment(action_mask_key="legal"), "zoo_fc"))
    )
    seen = {"legal": [0, 0, 0, 1, 0], "x": [0, 0]}
    assert {agent.act(seen, explore=True) for _ in range(20)} == {3}
