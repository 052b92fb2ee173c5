"""A loaded agent acts as training did, whatever container or number type holds the same values."""

import json
from collections import deque
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pytest
import torch
import tree
from gymnasium.spaces import Box, Dict, MultiBinary
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from ray.rllib.utils.spaces.space_utils import batch as stack_rows
from ray.rllib.utils.spaces.space_utils import unbatch

import zoo
from zoo_tests.cases import floats, pixels
from zoo_tests.helpers import STACKS, with_filter
from zoo_tests.runs import config_for, stock

from .played import SETUPS, assert_replays, assert_same, play, played

pytestmark = pytest.mark.usefixtures("ray_cluster")


def each_array(convert):
    return lambda value: tree.map_structure(lambda leaf: convert(np.asarray(leaf)), value)


def as_json(value):
    return json.loads(json.dumps(value, default=lambda array: array.tolist()))


def as_tuples(value):
    if isinstance(value, dict):
        return MappingProxyType({key: as_tuples(value[key]) for key in reversed(value)})
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value


def read_only_view(array):
    view = np.flip(np.flip(array).copy())
    return np.broadcast_to(view, view.shape)


def as_objects(array):
    return np.array([Decimal(int(x)) for x in array.flat], object).reshape(array.shape)


DTYPES = [np.int8, np.uint8, np.int64, np.uint64, np.float16, np.float64, np.longdouble, ">f4"]
HOLDERS = {
    **{str(dtype): each_array(lambda array, dtype=dtype: array.astype(dtype)) for dtype in DTYPES},
    "JSON": as_json,
    "lists of ints": each_array(lambda array: array.astype(int).tolist()),
    "tuples, and keys in another order": lambda value: as_tuples(as_json(value)),
    "tensors": each_array(torch.tensor),
    "tensors in a graph": each_array(
        lambda array: torch.tensor(array, dtype=torch.bfloat16, requires_grad=True)
    ),
    "views": each_array(read_only_view),
    "objects": each_array(as_objects),
}
BATCHES = {
    "list": list,
    "tuple": tuple,
    "deque": deque,
    "JSON rows": as_json,
    "stacked": stack_rows,
    "stacked as JSON": lambda rows: as_json(stack_rows(rows)),
    "stacked as tensors": lambda rows: each_array(torch.tensor)(stack_rows(rows)),
    "object array": lambda rows: np.fromiter(rows, object),
}


# Every agent reads its observations with the same code, so a few stand for all.
READERS = [
    ("zoo_lstm", "new", "nested"),
    ("zoo_gated", "old", "nested"),
    ("zoo_fc", "new", "filtered"),
    ("zoo_lstm", "old", "filtered"),
]


@pytest.fixture
def run(request, ray_cluster, tmp_path_factory):
    run = played(request.param, tmp_path_factory)
    # Else an agent that misread its observations would pass.
    actions = [tree.flatten(action)[-1] for episode in run.episodes for *_, action in episode]
    assert np.ptp(actions, axis=0).max() > 1e-5
    return run


@pytest.mark.parametrize("run", READERS, ids="-".join, indirect=True)
def test_one_observation(run, subtests):
    agent = zoo.load(run.folder)
    assert_replays(agent, run.episodes)
    for name, convert in HOLDERS.items():
        with subtests.test(name):
            assert_replays(agent, run.episodes[:2], convert)
    for convert in (int, np.int8, torch.tensor, lambda reward: [reward], Decimal):
        assert_replays(agent, run.episodes[:1], convert_reward=convert)


@pytest.mark.parametrize("run", SETUPS, ids="-".join, indirect=True)
@pytest.mark.one_in(2)
def test_its_checkpoint_and_its_policy_file(run, tmp_path):
    agent = zoo.load(run.folder)
    assert_replays(agent, run.episodes)
    agent.save(tmp_path / "policy.safetensors")
    assert_replays(zoo.load(tmp_path / "policy.safetensors"), run.episodes)


@pytest.mark.parametrize("run", READERS, ids="-".join, indirect=True)
def test_a_batch(run, subtests):
    agent = zoo.load(run.folder)
    for name, join in BATCHES.items():
        with subtests.test(name):
            agent.reset()
            for steps in zip(*run.episodes[:3], strict=False):
                observations, rewards, actions = zip(*steps, strict=True)
                assert_same(unbatch(agent.act(join(list(observations)), reward=rewards)), actions)


@pytest.mark.parametrize(
    "setup", {setup[0]: setup for setup in SETUPS if "nested" in setup}.values(), ids="-".join
)
def test_without_what_only_the_critic_reads(setup, tmp_path_factory):
    run = played(setup, tmp_path_factory)
    agent = zoo.load(run.folder)

    def without(observation):
        return {key: value for key, value in observation.items() if key != "secret"}

    assert_replays(agent, run.episodes, without)
    for secret in (None, {}, {"x": [np.inf, np.nan]}, {"kind": [np.nan, 99], "x": [1e300, 0]}):
        assert_replays(agent, run.episodes[:1], lambda x, secret=secret: x | {"secret": secret})
    for join in (list, stack_rows):
        agent.reset()
        for steps in zip(*run.episodes[:2], strict=False):
            observations, rewards, actions = zip(*steps, strict=True)
            batch = join([*map(without, observations)])
            assert_same(unbatch(agent.act(batch, reward=rewards)), actions)


def flattened(*connectors):
    config = config_for("new", (Box(90, 110, (3,), np.int32), floats(2)))
    return config.env_runners(env_to_module_connector=lambda *_: [kind() for kind in connectors])


def filtered(stack, space):
    return with_filter(config_for(stack, (space, floats(2))))


# RLlib's filter works in float64, and gives back the dtype that it got.
FILTERS = {
    **{
        f"{label}, {stack}": lambda stack=stack, space=space: filtered(stack, space)
        for stack in STACKS
        for label, space in {
            "integers": Box(90, 110, (3,), np.int32),
            "times in ms": Box(1.8e12, 1.8e12 + 1000, (3,), np.float64),
            "bits": MultiBinary(6),
        }.items()
    },
    "flattened first": lambda: flattened(FlattenObservations, MeanStdFilter),
    "flattened last": lambda: flattened(MeanStdFilter, FlattenObservations),
}


@pytest.mark.parametrize("name", FILTERS)
def test_a_filter_keeps_the_spaces_number_type(tmp_path, name):
    run = play(zoo.configure(FILTERS[name](), "zoo_fc", fcnet_hiddens=[8]), tmp_path)
    agent = zoo.load(run.folder)
    for convert in (HOLDERS["JSON"], HOLDERS[str(np.float64)]):
        assert_replays(agent, run.episodes, convert)


def test_a_filter_does_not_clip_an_inf_away(tmp_path_factory):
    agent = zoo.load(played(("zoo_fc", "new", "filtered"), tmp_path_factory).folder)
    with pytest.raises(ValueError, match="NaN, inf"):
        agent.act(np.full(agent.observation_space.shape, np.inf))


def test_a_filter_after_the_scaling_of_atari_ram(tmp_path):
    run = play(with_filter(stock("old", (pixels(128), floats(2)), fcnet_hiddens=[8])), tmp_path)
    assert_replays(zoo.load(run.folder), run.episodes)


def test_a_filter_and_an_entry_for_the_critic(tmp_path):
    config = filtered("old", Dict({"secret": Box(5, 6, (2,)), "x": Box(90, 110, (3,))}))
    run = play(zoo.configure(config, "zoo_fc", fcnet_hiddens=[8], critic_keys=["secret"]), tmp_path)
    agent = zoo.load(run.folder)
    assert_replays(agent, run.episodes, lambda observation: {"x": observation["x"]})
    assert_replays(agent, run.episodes, lambda observation: observation | {"secret": [np.inf] * 2})
