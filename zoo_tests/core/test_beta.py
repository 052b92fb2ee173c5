"""`action_distribution="beta"`."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, Tuple
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.utils.spaces.space_utils import unsquash_action

import zoo
from zoo_tests.cases import floats
from zoo_tests.structures import shaken

BETA = {"action_distribution": "beta"}
LOW, HIGH = [-1, 0, 1000, -3e6], [1, 1e-3, 1001, 0]


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_draws_lie_strictly_inside_at_any_logits(dtype, normalize):
    box = Box(dtype(LOW), dtype(HIGH), dtype=dtype)
    actions = zoo.build(
        "zoo_fc", floats(3), box, normalize_actions=normalize, **BETA
    ).zoo_policy.actions
    raw = (30 * torch.randn(5000, 8)).requires_grad_()
    found = actions.distribution(actions.constrained(raw, None, {}, print))
    for drawn in (found.sample(), found.mode().detach(), 1e9 * torch.randn(5000, 4)):
        terms = found.log_prob(drawn) + found.entropy()
        assert terms.isfinite().all()
        assert torch.autograd.grad(terms.sum(), raw, retain_graph=True)[0].isfinite().all()
    ours = actions.for_environment(drawn := found.sample(), normalize, False).numpy()
    rllibs = unsquash_action(drawn.numpy(), box) if normalize else drawn.numpy()
    for given in (ours, rllibs):
        assert ((box.low < given) & (given < box.high)).all()
        shares = (given - box.low) / (box.high - box.low)
        assert shares.min(0).max() < 0.01 < 0.99 < shares.max(0).min()


@pytest.mark.parametrize("normalize", [True, False])
def test_an_unbounded_part_stays_gaussian(normalize):
    actions = Tuple([Box(2, 3, (1,)), Box(-np.inf, np.inf, (1,))])
    agent = zoo.load(zoo.build("zoo_fc", floats(3), actions, normalize_actions=normalize, **BETA))
    bounded, free = agent.act(np.zeros((500, 3)), explore=True)
    assert 2 < bounded.min() < bounded.max() < 3
    assert free.min() < -2 < 2 < free.max()


def test_an_idle_action_on_a_bound():
    options = {"gate": {"above": 2}, "idle_action": [0, 2.5], "free_log_std": True}
    agent = zoo.load(shaken("zoo_fc", floats(3), Box(0, 5, (2,)), BETA | options))
    assert agent.act(np.zeros(3), explore=True).tolist() == [0, 2.5]


@pytest.mark.parametrize(
    ("name", "actions", "message"),
    [
        ("zoo_fc", Discrete(3), "bounds are all finite"),
        ("zoo_fc", Box(0, np.inf, (1,)), "bounds are all finite"),
        ("zoo_fc", Box(1, 1, (1,)), "too close or too far apart"),
        ("zoo_fc_tf", floats(1), "for torch models only"),
    ],
)
def test_mistakes(name, actions, message):
    with pytest.raises(ValueError, match=message):
        zoo.build(name, floats(3), actions, **BETA)


def test_sac_has_bounds_of_its_own():
    with pytest.raises(ValueError, match="SAC keeps its actions within their bounds"):
        zoo.configure(SACConfig(), "zoo_fc", **BETA)
