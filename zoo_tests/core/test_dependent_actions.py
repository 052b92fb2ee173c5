"""`depends_on`: its figures are held to a sum over every possible action."""

from itertools import product

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import zoo
from zoo_tests.cases import floats, masked
from zoo_tests.checks.test_contract import assert_contract
from zoo_tests.helpers import INTERFACES, assert_close
from zoo_tests.structures import batch_of, run, shaken

# A chain whose keys sort against its order: "c" is drawn first, and "a" last.
CHAIN = Dict({"a": Discrete(2), "b": Discrete(4), "c": Discrete(3)})
ORDER = {"a": "b", "b": "c"}
MASK = Dict({"a": MultiBinary(2), "b": MultiBinary([3, 4]), "c": MultiBinary(3)})
SPACE = masked(floats(3), MASK)
TABLE = [[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 1]]
EVERY = [dict(zip("abc", x, strict=True)) for x in product(range(2), range(4), range(3))]


def distribution(rows=1):
    """Its mask allows every "c", but leaves the second no "b"."""
    module = shaken("zoo_fc", SPACE, CHAIN, {"depends_on": ORDER})
    mask = {"a": [1, 1], "b": TABLE, "c": [1, 1, 1]}
    seen = batch_of(SPACE, 1) | {"action_mask": {k: torch.tensor([x]) for k, x in mask.items()}}
    return module.get_train_action_dist_cls().from_logits(run(module, seen)[0].expand(rows, -1))


def log_chances(found):
    return torch.cat([found.logp({k: torch.tensor([x]) for k, x in a.items()}) for a in EVERY])


def test_the_figures_are_exact():
    first, second = distribution(), distribution()
    ours, theirs = log_chances(first), log_chances(second)
    assert (ours.exp() > 0).tolist() == [TABLE[x["c"]][x["b"]] for x in EVERY]
    assert_close(ours.exp().sum(), torch.tensor(1.0))
    assert_close(first.entropy()[0], -(ours.exp() * ours).sum())
    assert_close(first.kl(second)[0], (ours.exp() * (ours - theirs)).sum())


def test_the_draws_have_those_chances():
    found = distribution(rows=20_000)
    drawn = found.sample()
    counts = torch.bincount(drawn["a"] * 12 + drawn["b"] * 3 + drawn["c"], minlength=24)
    chances = log_chances(found).view(24, -1)[:, 0].exp()
    assert torch.equal(counts > 0, chances > 0)
    assert (counts / 20_000 - chances).abs().max() < 0.012


@pytest.mark.parametrize("kind", ["gaussian", "beta"])
def test_a_box_that_depends_on_a_choice(kind):
    actions, options = Tuple([Box(-1, 1, (1,)), Discrete(3)]), {"action_distribution": kind}
    module = shaken("zoo_fc", floats(3), actions, options, depends_on={0: 1})
    logits = 0.5 * torch.randn(1, 9)
    found = module.get_train_action_dist_cls().from_logits(logits.expand(6003, -1))
    reach = 1 if kind == "beta" else 12
    places = torch.linspace(-reach, reach, 2001)
    logs = found.logp((places.repeat(3)[:, None], torch.arange(3).repeat_interleave(2001)))
    weights = logs.exp() * reach / 1000
    assert weights.sum().item() == pytest.approx(1, abs=2e-3)
    assert abs(found.entropy()[0] + (weights * logs).sum()) < 5e-3


@pytest.mark.parametrize("interface", INTERFACES)
def test_the_contract(interface):
    assert_contract(interface, "zoo_lstm", SPACE, CHAIN, depends_on=ORDER)
    space = masked(floats(3), Tuple([MultiBinary([2, 3]), MultiBinary(2)]))
    assert_contract(interface, "zoo_fc", space, MultiDiscrete([3, 2]), depends_on={0: 1})


def test_a_step_with_no_legal_pair_is_an_error():
    agent = zoo.load(zoo.build("zoo_fc", SPACE, CHAIN, depends_on=ORDER))
    mask = {"a": [1, 1], "b": TABLE, "c": [0, 1, 0]}
    with pytest.raises(ValueError, match="empty mask"):
        agent.act({"action_mask": mask, "observation": np.zeros(3)})


def test_a_gate_forces_the_idle_action():
    idle, gate = {"a": 1, "b": 3, "c": 2}, {"above": 2}
    module = shaken("zoo_fc", floats(3), CHAIN, {"depends_on": ORDER}, gate=gate, idle_action=idle)
    assert zoo.load(module).act(np.zeros(3), explore=True) == idle


def test_a_head_of_another_meaning_is_not_transferred():
    actions = Tuple([Discrete(2), Discrete(2)])
    first, second = (zoo.build("zoo_fc", floats(3), actions, depends_on={i: 1 - i}) for i in (0, 1))
    assert "depends_on" in zoo.transfer(first, second).skipped["policy_head"]


SWAPPED = masked(floats(3), Dict({**MASK, "b": MultiBinary([4, 3])}))


@pytest.mark.parametrize(
    ("space", "actions", "depends_on", "message"),
    [
        (SPACE, CHAIN, {"a": "d"}, "names 'd', which is no part of the action"),
        (SPACE, CHAIN, {"a": "b", "b": "a"}, "goes in a circle"),
        (SPACE, CHAIN, {"a": "a"}, "goes in a circle, a -> a"),
        (SWAPPED, CHAIN, ORDER, r"'b': '\[4\] or \[3, 4\]'"),
        (floats(3), Tuple([floats(1), Discrete(2)]), {1: 0}, "needs 0 to be one discrete choice"),
        (floats(3), MultiDiscrete([257, 256]), {1: 0}, "257 by 256 outputs.*limit is 65,536"),
    ],
)
def test_mistakes(space, actions, depends_on, message):
    with pytest.raises(ValueError, match=message):
        zoo.build("zoo_fc", space, actions, depends_on=depends_on)
