"""`points_to`, and what all networks with tokens have in common."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from gymnasium.spaces import Dict, Discrete, MultiBinary, Tuple
from torch import nn

import zoo
from zoo.spaces.actions import ILLEGAL_LOGIT
from zoo_tests.cases import floats
from zoo_tests.checks.test_contract import assert_contract
from zoo_tests.helpers import INTERFACES, assert_close
from zoo_tests.structures import KINDS, batch_of, board, edge_list, run, shaken, table

WITH_FLAGS = [("set", "jobs", "flags"), *((x, "nodes", "present") for x in ("edge list", "matrix"))]


@pytest.mark.parametrize("kind", KINDS)
def test_weights_go_whole_to_another_size(kind):
    report = zoo.transfer(shaken(*KINDS[kind](6)), shaken(*KINDS[kind](11)))
    assert report.skipped == {}


@pytest.mark.parametrize("kind", KINDS)
def test_the_other_entries_inform_each_token(kind):
    module = shaken(*KINDS[kind](5))
    x = module.zoo_policy.encode(
        module.zoo_policy.network.inputs, batch_of(module.observation_space), {}, 1
    )
    [first], [second] = (module.actor(x | {"room": s * x["room"]}).tokens.values() for s in (1, -1))
    assert ((first - second).abs().amax(-1) > 1e-4).all()


@pytest.mark.parametrize(("kind", "rows", "flags"), WITH_FLAGS)
def test_an_absent_token_changes_nothing_and_is_never_chosen(kind, rows, flags, caplog):
    module = shaken(*KINDS[kind](5))
    seen = batch_of(module.observation_space)
    seen[flags][0] = 0
    logits, values = run(module, seen)
    assert torch.equal(logits[:, :5] == ILLEGAL_LOGIT, seen[flags] == 0)
    assert (logits[:, 5:] != ILLEGAL_LOGIT).all()

    seen[rows][seen[flags] == 0] = torch.nan
    torch.testing.assert_close(run(module, seen), (logits, values), rtol=0, atol=0)
    outputs = module.forward_train({"obs": seen})
    (outputs["action_dist_inputs"].logsumexp(-1).sum() + outputs["embeddings"].sum()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in module.parameters())
    assert "NaN" not in caplog.text
    agent = zoo.load(module)
    assert agent.act({key: x[0].numpy() for key, x in seen.items()}) >= 5


@pytest.mark.parametrize(
    ("mask", "flags", "legal"),
    [
        ([1, 1, 1, 0, 1, 1], [1, 1, 0], [1, 1, 1, 0, 0, 0]),
        ([1, 0, 0, 0, 0, 0], [0, 0, 0], [1, 0, 0, 0, 0, 0]),
        ([0, 0, 0, 0, 0, 0], [0, 0, 0], [1, 1, 1, 1, 1, 1]),
    ],
)
def test_a_mask_beside_absent_rows(mask, flags, legal):
    space = Dict({**table(3), "action_mask": MultiBinary(6)})
    module = shaken("zoo_set", space, Discrete(6), KINDS["set"](3)[3], actions_per_token=2)
    seen = batch_of(space, 1) | {
        "action_mask": torch.tensor([mask]),
        "flags": torch.tensor([flags]),
    }
    assert (run(module, seen)[0][0] > ILLEGAL_LOGIT).tolist() == legal


def test_a_table_of_pairs_follows_both_orders():
    space = Dict({"jobs": floats(4, 2), "machines": floats(3, 2)})
    options = {"points_to": {0: "jobs", 1: "machines"}, "actions_per_token": {0: 2}}
    module = shaken("zoo_set", space, Tuple([Discrete(9), Discrete(4)]), options, depends_on={1: 0})
    seen = batch_of(space)
    pairs = run(module, seen)[0][:, 9:].view(-1, 9, 4)
    moved = {"jobs": seen["jobs"][:, [2, 0, 3, 1]], "machines": seen["machines"][:, [1, 2, 0]]}
    expected = pairs[:, [4, 5, 0, 1, 6, 7, 2, 3, 8]][:, :, [1, 2, 0, 3]]
    assert_close(run(module, moved)[0][:, 9:].view(-1, 9, 4), expected)


EVERYTHING = Dict(sorted({**table(4), **board(3, 5), "roads": edge_list(5, 7)}.items()))
ENCODERS = {"jobs": {"kind": "set", "present": "flags"}, "board": "board", "roads": "graph"}
SMALLER = {
    key: ({"kind": kind} if isinstance(kind, str) else kind) | {"width": 8, "depth": 1}
    for key, kind in ENCODERS.items()
}


@pytest.mark.parametrize(
    ("interface", "memory"), [*zip(INTERFACES, ["lstm", "attention", None], strict=True)]
)
def test_zoo_auto_has_all_kinds_at_once(interface, memory):
    actions = Dict({"cell": Discrete(15), "job": Discrete(5), "node": Discrete(5), "x": floats(2)})
    options = {
        "points_to": {"cell": "board", "job": "jobs", "node": "roads"},
        "depends_on": {"cell": "job", "x": "node"},
        "action_distribution": "beta",
    }
    assert_contract(
        interface, "zoo_auto", EVERYTHING, actions, encoders=SMALLER, memory=memory, **options
    )


@pytest.mark.parametrize("memory", [None, "gru"])
def test_a_gate_leaves_the_decisions_as_they_were(memory):
    options = {
        "encoders": SMALLER,
        "points_to": "jobs",
        "memory": memory,
        "layout": "channels_last",
    }
    plain = shaken("zoo_auto", EVERYTHING, Discrete(5), options)
    gated = shaken("zoo_auto", EVERYTHING, Discrete(5), options, gate={"key": "room", "above": 0})
    zoo.transfer(plain, gated)
    seen = batch_of(EVERYTHING, 12)
    decides = (seen["room"] > 0).any(1).numpy()
    expected = np.where(decides, zoo.load(plain).act(seen), 0)
    assert 0 < decides.sum() < 12
    assert zoo.load(gated).act(seen).tolist() == expected.tolist()


def test_the_summary_counts_the_other_actions():
    shown = str(zoo.summary(shaken(*KINDS["set"](5))))
    assert "'action' points to 'jobs': 5 tokens with actions_per_token=1; other actions: 2" in shown


class Rows(nn.Linear):
    def forward(self, x):
        tokens = super().forward(x["observation"])
        return zoo.Features(tokens.mean(-2), {"observation": tokens})


class Pointing(zoo.Network):
    @dataclass(kw_only=True)
    class Options(zoo.PointingOptions):
        normalize_observations: bool = False

    def make_actor(self, inputs):
        return Rows(3, 6)


class WithOwnOptions(Pointing):
    @dataclass(kw_only=True)
    class Options(zoo.Network.Options):
        points_to: str = "north"
        depends_on: str = "the weather"
        action_distribution: str = "beta"


def test_a_users_tower_gives_tokens(own_registry):
    zoo.register("mine", Pointing)
    module = shaken("mine", floats(4, 3), Discrete(4), {"points_to": "observation"})
    seen = batch_of(floats(4, 3))
    assert_close(run(module, seen.flip(1))[0], run(module, seen)[0].flip(1))


def test_a_users_own_options_of_these_names_stay_theirs_on_request(own_registry):
    zoo.register("mine", WithOwnOptions)
    with pytest.raises(ValueError, match=r"acts on the option depends_on.* Rename"):
        zoo.build("mine", floats(4, 3), floats(2))
    module = zoo.build("mine", floats(4, 3), floats(2), ignore_redeclared=True)
    assert module.policy_head.weight.shape == (4, 6)
    assert module.get_train_action_dist_cls().__name__ == "TorchDiagGaussian"


PAIR = Tuple([Discrete(4), Discrete(2)])


@pytest.mark.parametrize(
    ("name", "actions", "options", "message"),
    [
        ("zoo_set", Discrete(7), {"points_to": "jobs", "actions_per_token": 2}, "at least 8"),
        ("zoo_set", Discrete(8), {"actions_per_token": 2}, "give `points_to` too"),
        ("zoo_set", Discrete(4), {"points_to": "job"}, "Did you mean 'jobs'"),
        ("zoo_set", PAIR, {"points_to": "jobs"}, "Give a dict by action part"),
        ("zoo_set", PAIR, {"points_to": {2: "jobs"}}, "no part of the action"),
        ("zoo_set", PAIR, {"points_to": {0: "jobs"}, "actions_per_token": {1: 2}}, "points_to too"),
        ("zoo_set", floats(4), {"points_to": "jobs"}, "is for one discrete choice"),
        ("zoo_auto", Discrete(4), {"points_to": "jobs"}, "make it a set, a graph or a board"),
    ],
)
def test_mistakes(name, actions, options, message):
    with pytest.raises(ValueError, match=message):
        zoo.build(name, table(4), actions, **options)


@pytest.mark.parametrize(
    ("space", "actions", "options", "words"),
    [
        (floats(8, 3), 32, {"points_to": "observation"}, "24 stand for none of the 8 tokens"),
        (Dict(at=Discrete(8), jobs=floats(8, 3)), 8, {"points_to": "jobs"}, "make it a column"),
        (floats(8, 3), 10, {"points_to": "observation"}, None),
        (floats(8, 3), 5, {}, None),
    ],
)
def test_likely_mistakes_get_a_warning(caplog, space, actions, options, words):
    zoo.build("zoo_set", space, Discrete(actions), **options)
    assert words in caplog.text if words else not caplog.text


def test_asking_for_memory_warns_of_nothing(caplog):
    assert not zoo.GraphNet.will_be_recurrent(zoo.GraphNet.Options())
    assert not caplog.text
