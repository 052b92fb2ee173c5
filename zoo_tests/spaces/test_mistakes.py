"""Spaces that cannot work are refused at build, with the cause and the fix."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import zoo
from zoo.registry import torch_models
from zoo_tests.cases import flags, floats, masked
from zoo_tests.helpers import small

pytestmark = pytest.mark.parametrize("api", ["rlmodule", "modelv2"])


@pytest.mark.parametrize("name", torch_models())
@pytest.mark.parametrize(
    ("mask", "action_space", "message"),
    [
        (flags(4), Discrete(5), "has 4 flags.* needs 5"),
        (flags(2, 3), MultiDiscrete([2, 3]), "has 6 flags.* needs 5"),
        (flags(2), floats(2), "masks need discrete actions"),
        (Discrete(5), Discrete(5), "MultiBinary or a Box"),
        (Tuple([flags(3), flags(2)]), MultiDiscrete([2, 3]), "not shaped like"),
        (Tuple([flags(3), flags(2)]), Tuple([Discrete(2), Discrete(3)]), "'action_mask/0' should"),
        (
            Dict({"a": flags(2), "z": flags(2)}),
            Dict({"a": Discrete(2), "b": Discrete(2)}),
            "'action_mask/b' should hold 2 flags",
        ),
        (flags(4), Dict(b=Discrete(2), a=Discrete(2)), r"in the order \['a', 'b'\]"),
    ],
)
def test_mask_that_does_not_fit(api, name, mask, action_space, message):
    with pytest.raises(ValueError, match=message):
        zoo.build(name, masked(floats(3), mask), action_space, api=api, **small(name))


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (Dict({"legal": flags(2), "state": floats(3)}), r"\['legal', 'state'\].*mask_key"),
        (floats(3), "not a Dict.*mask_key"),
        (Dict({"action_mask": flags(2)}), "nothing to read"),
        (Tuple([masked(floats(3), flags(2))] * 2), "'0/action_mask', '1/action_mask'.*mask_key"),
    ],
)
def test_mask_that_is_missing_alone_or_doubled(api, space, message):
    with pytest.raises(ValueError, match=message):
        zoo.build("zoo_masked", space, Discrete(2), api=api)


def test_mask_key_may_be_a_path(api):
    space = Tuple([masked(floats(3), flags(2))] * 2)
    model = zoo.build("zoo_masked", space, Discrete(2), api=api, mask_key="1/action_mask")
    assert model.actor.layers[0].in_features == 3 + 2 + 3


@pytest.mark.parametrize(
    "action_space",
    [
        MultiBinary(3),
        floats(2, 2),
        Box(0, 1, ()),
        Box(0, 4, (2,), np.int32),
        Discrete(3, start=1),
        MultiDiscrete([2, 2], start=[0, 1]),
        MultiDiscrete([[2, 2], [2, 2]]),
        Tuple([Discrete(2), Dict({"inner": MultiBinary(2)})]),
        spaces.Text(4),
    ],
    ids=str,
)
def test_action_space_that_the_old_stack_cannot_sample(api, action_space):
    if api == "rlmodule" and action_space != spaces.Text(4):
        model = zoo.build("zoo_fc", floats(3), action_space)
        assert zoo.load(model).act([0, 0, 0]) in action_space
        return
    with pytest.raises(ValueError, match=r"gymnasium\.wrappers\.TransformAction"):
        zoo.build("zoo_fc", floats(3), action_space, api=api)


@pytest.mark.parametrize(
    "entry",
    [
        spaces.Text(5),
        spaces.Sequence(Discrete(2)),
        spaces.Graph(floats(2), None),
        spaces.OneOf([Discrete(2), floats(2)]),
    ],
    ids=lambda space: type(space).__name__,
)
def test_variable_size_observation(api, entry):
    space = Dict({"outer": Tuple([floats(2), entry])})
    with pytest.raises(ValueError, match=f"'outer/1' is a {type(entry).__name__}"):
        zoo.build("zoo_fc", space, Discrete(2), api=api)


def test_entries_with_one_path(api):
    space = Dict({"a": Dict({"b": floats(1)}), "a/b": floats(1)})
    with pytest.raises(ValueError, match="Two observation entries have the path 'a/b'"):
        zoo.build("zoo_fc", space, Discrete(2), api=api)


def test_free_log_std_without_a_gaussian(api):
    with pytest.raises(ValueError, match="free_log_std needs a Box"):
        zoo.build("zoo_fc", floats(3), Discrete(4), api=api, free_log_std=True)


@pytest.mark.parametrize(("size", "warns"), [(4, True), (5, False)])
def test_a_mask_under_another_key(api, caplog, size, warns):
    space = Dict({"action_masks": flags(size), "state": floats(3)})
    zoo.build("zoo_lstm", space, Discrete(4), api=api)
    assert ("set mask_key='action_masks'" in caplog.text) == warns


@pytest.mark.parametrize("is_dict", [True, False])
def test_a_mask_by_name_for_components_that_have_none(api, caplog, is_dict):
    mask = Dict(verb=flags(3), item=flags(3)) if is_dict else Tuple([flags(3), flags(3)])
    space = Dict(action_mask=mask, x=floats(2))
    zoo.build("zoo_masked", space, spaces.MultiDiscrete([3, 3]), api=api, sort_masks=True)
    assert ("['action_mask/item', 'action_mask/verb']" in caplog.text) == is_dict
