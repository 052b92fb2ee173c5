import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from torch import nn

import zoo
from zoo.checks.feeding import subject_for
from zoo.cli import main
from zoo_tests.acting.test_onnx import assert_matches_torch
from zoo_tests.cases import Case, flags, floats, pixels
from zoo_tests.checks.test_contract import assert_contract
from zoo_tests.helpers import (
    INTERFACES,
    ROUTES,
    STACKS,
    assert_trained,
    build_as,
    noise_config,
    outputs_of,
    small,
    use,
    weights_of,
)


class Summed(nn.Module):
    """A user's encoder."""

    def __init__(self, inputs, size=3):
        super().__init__()
        self.inputs, self.linear = inputs, nn.Linear(inputs.size, size)

    def forward(self, x):
        return self.linear(self.inputs.flatten(x))


SPACE = Dict(
    {
        "action_mask": flags(3),
        "camera": pixels(6, 7, 3),
        "history": floats(9, 2),
        "items": MultiDiscrete([200, 200, 90], start=[5, 5, 0]),
        "map": floats(5, 5),
        "phase": Discrete(3),
        "robot": Dict({"arm": floats(2), "leg": Discrete(2)}),
        "tiles": Box(-2, 4, (2, 2), np.int16),
    }
)
ENCODERS = {
    "camera": {"kind": "cnn", "conv_filters": [[4, 3, 2]]},
    "history": {"kind": "series", "channels": [4, 4]},
    "map": "impala",
    "phase": {"kind": "flat", "hiddens": [4]},
    "robot": {"kind": Summed, "size": 2},
    "tiles": {"kind": "embedding", "size": 2},
}


def kinds_in(module):
    notes = zoo.summary(module).sections["default_policy"].notes
    return dict(note.removeprefix("Encoder of ").split(": ") for note in notes if "Encoder" in note)


def test_it_guesses_only_what_the_space_tells():
    assert kinds_in(zoo.build("zoo_auto", SPACE, Discrete(3))) == {
        "'camera'": "grid",
        "'items'": "embedding",
        **{
            repr(key): "flat"
            for key in ["history", "map", "phase", "robot/arm", "robot/leg", "tiles"]
        },
    }


def test_encoders_overrule_it():
    kinds = kinds_in(zoo.build("zoo_auto", SPACE, Discrete(3), encoders=ENCODERS))
    assert [*kinds.values()] == [
        "cnn",
        "series",
        "embedding",
        "impala",
        "flat",
        "Summed",
        "embedding",
    ]


@pytest.mark.parametrize(
    "space", [MultiDiscrete([[10_000] * 10] * 10), Box(0, 10_000, (10, 10), int)]
)
def test_a_grid_of_counts_needs_few_weights(space):
    assert zoo.summary(zoo.build("zoo_auto", space, Discrete(4))).total < 3_000_000


@pytest.mark.parametrize("interface", INTERFACES)
def test_like_components_share_their_vectors(interface):
    model = build_as(interface, "zoo_auto", SPACE["items"], Discrete(3))
    table, seen = model.actor.encoders["observation"], []
    table.register_forward_hook(lambda _, __, vectors: seen.append(vectors.view(-1, 3, 32)[0]))
    subject = subject_for(model)
    steps = subject.sample(1)
    steps["obs"][:] = (
        np.array([7, 7, 2]) if isinstance(steps["obs"], np.ndarray) else torch.tensor([7, 7, 2])
    )
    subject.run(steps)
    assert table.num_embeddings == 290
    assert seen[0].equal(table.weight[[92, 92, 2]])


@pytest.mark.parametrize("length", [1, 2, 9, 16])
def test_a_series_sees_every_step(length):
    encoders = {"observation": {"kind": "series", "channels": [64, 64, 64]}}
    module = zoo.build("zoo_auto", floats(length, 2), Discrete(2), encoders=encoders)
    values = torch.randn(4, length, 2, requires_grad=True)
    module.actor({"observation": values}).vector.sum().backward()
    assert values.grad.all()


@pytest.mark.parametrize(
    ("memory", "interface"),
    [*zip([None, "lstm", "gru", "attention"], INTERFACES * 2, strict=False)],
)
def test_every_kind_with_every_memory_keeps_the_contract(memory, interface):
    assert_contract(interface, "zoo_auto", SPACE, Discrete(3), encoders=ENCODERS, memory=memory)


@pytest.mark.parametrize(
    ("route", "memory"), [*zip(ROUTES, ["attention", "lstm", None], strict=True)]
)
def test_every_kind_trains(build_algo, route, memory):
    config = noise_config(route, Case("", SPACE, Discrete(3)))
    options = small("zoo_auto") | {"encoders": ENCODERS, "memory": memory}
    algorithm = build_algo(use(config, route, "zoo_auto", **options))
    before = weights_of(algorithm)
    algorithm.train()
    assert_trained(before, weights_of(algorithm))


@pytest.mark.one_in(2)
def test_every_kind_exports(tmp_path):
    options = small("zoo_auto") | {"encoders": ENCODERS, "memory": "gru"}
    zoo.build("zoo_auto", SPACE, Discrete(3), **options).save_to_path(tmp_path / "module")
    assert main(["export", str(tmp_path / "module"), "--out", str(tmp_path / "policy.onnx")]) == 0
    SPACE.seed(0)
    steps = [([SPACE.sample() for _ in range(3)], None) for _ in range(2)]
    assert_matches_torch(tmp_path / "module", tmp_path / "policy.onnx", steps)


def test_an_encoder_is_frozen_and_transferred_by_its_entrys_name():
    source = zoo.build("zoo_auto", SPACE, Discrete(3))
    fewer = Dict({key: SPACE[key] for key in ("camera", "phase")})
    target = zoo.build("zoo_auto", fewer, Discrete(3), freeze="*.encoders.camera")
    zoo.transfer(source, target)
    pairs = zip(*(x.actor.encoders["camera"].parameters() for x in (source, target)), strict=True)
    assert all(theirs.equal(ours) and not ours.requires_grad for theirs, ours in pairs)


def test_any_key_can_name_an_entry():
    space = Dict({key: floats(1) for key in ("a.b", "a_b", "items", "training", "")})
    assert outputs_of(zoo.build("zoo_auto", space, Discrete(2))).logits.isfinite().all()


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoders": {"camra": "cnn"}}, "'camra', which is no input. Did you mean 'camera'"),
        ({"encoders": {"action_mask": "flat"}}, "'action_mask', which is no input"),
        ({"encoders": {"map": "resnet"}}, "'map' has the unknown kind 'resnet'"),
        ({"encoders": {"map": {"size": 3}}}, "'map' has no 'kind'"),
        ({"encoders": {"map": "embedding"}}, "needs a Discrete.* 'map' is Box"),
        ({"encoders": {"phase": "cnn"}}, "two or more axes.* 'phase' is Discrete"),
        ({"encoders": {"camera": "series"}}, r"\[time, features\].* 'camera' is Box"),
        ({"encoders": {"robot": "embedding"}}, "'robot' is Box.* and Discrete"),
        ({"encoders": {"items": {"kind": "embedding", "width": 3}}}, "'items'.* options: size"),
        ({"encoders": {"items": {"kind": "embedding", "size": 0}}}, "'items' has the bad option"),
        ({"encoders": {"map": nn.Identity}}, "'map' must return one vector"),
        ({"normalize_observations": ["mapp"]}, "Did you mean 'map'"),
        ({"memory": "rnn"}, "memory"),
        ({"attention_window": 5}, "attention_window is for a memory"),
        ({"lstm_cell_size": 5}, "lstm_cell_size is for a memory"),
        ({"encoders": {"item": nn.Identity()}}, "'item'.* not an instance"),
        ({"lstm_use_prev_action": True}, "set `memory`"),
    ],
)
def test_bad_options_are_refused_before_the_build(stack, options, message):
    config = noise_config(stack, Case("", SPACE, Discrete(3)))
    with pytest.raises(ValueError, match=message):
        zoo.configure(config, "zoo_auto", **options).validate()


def test_an_embedding_starts_as_long_as_a_one_hot_vector():
    table = zoo.build("zoo_auto", Discrete(500), Discrete(2)).actor.encoders["observation"].weight
    assert table.norm(dim=-1).mean().item() == pytest.approx(1, abs=0.05)


def test_a_sole_table_finds_its_flags_as_in_zoo_set():
    space = Dict(jobs=floats(3, 2), present=flags(3))
    module = zoo.build("zoo_auto", space, Discrete(3), encoders={"jobs": "set"}, points_to="jobs")
    agent, seen = zoo.load(module), {"jobs": np.zeros((3, 2)), "present": [0, 0, 1]}
    assert {int(agent.act(seen, explore=True)) for _ in range(30)} == {2}


@pytest.mark.parametrize("others", [{"cars": "set"}, {"present": "flat"}])
def test_flags_that_may_be_for_something_else_stay_an_input(others):
    space = Dict(cars=floats(3, 2), jobs=floats(3, 2), present=flags(3))
    module = zoo.build("zoo_auto", space, Discrete(2), encoders={"jobs": "set", **others})
    assert "Encoder of 'present': flat" in str(zoo.summary(module))


@pytest.mark.parametrize("make", [zoo.build, zoo.check])
@pytest.mark.parametrize(
    ("encoders", "message"),
    [
        ({"cam": "pretrained"}, "missing a required argument: 'model'"),
        ({"cam": {"kind": "pretrained"}}, "missing a required argument: 'model'"),
        ("cnn", "Bad option encoders"),
    ],
)
def test_encoders_are_checked_before_anything_is_fetched(make, encoders, message):
    with pytest.raises(ValueError, match=message):
        make("zoo_auto", Dict(cam=pixels(8, 8, 3)), Discrete(2), encoders=encoders)
