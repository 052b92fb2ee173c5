import pytest
import torch
import tree
from ray.rllib.algorithms.ppo.ppo_catalog import PPOCatalog

import zoo
from zoo.rllib.common.versions import TorchCategorical
from zoo.rllib.fast.module import Categorical
from zoo.spaces.actions import ILLEGAL_LOGIT
from zoo_tests.cases import MIXED_ACTIONS, floats
from zoo_tests.helpers import assert_close
from zoo_tests.older_ray.installed import is_before

OURS = zoo.build("zoo_fc", floats(1), MIXED_ACTIONS).get_train_action_dist_cls()
SIZE = OURS.required_input_dim(MIXED_ACTIONS)


def test_agrees_with_rllibs_where_that_works():
    stock = PPOCatalog(floats(1), MIXED_ACTIONS, {}).get_action_dist_cls("torch")
    logits, other = torch.randn(2, 5, SIZE)
    ours, theirs = OURS.from_logits(logits), stock.from_logits(logits)
    action = ours.sample()
    assert_close(ours.logp(action), theirs.logp(action))
    assert_close(ours.entropy(), theirs.entropy())
    assert_close(ours.kl(OURS.from_logits(other)), theirs.kl(stock.from_logits(other)))
    if not is_before("2.52"):  # Its greedy MultiDiscrete actions were transposed.
        assert_close(ours.to_deterministic().sample(), theirs.to_deterministic().sample())


@pytest.mark.parametrize("rows", [(1,), (5,), (5, 1), (1, 5)])
@pytest.mark.parametrize("greedy", [False, True])
def test_keeps_the_leading_axes(rows, greedy):
    distribution = OURS.from_logits(torch.randn(*rows, SIZE))
    if greedy:
        distribution = distribution.to_deterministic()
    action = distribution.sample()
    assert distribution.logp(action).shape == rows
    assert [leaf.shape[len(rows) :] for leaf in tree.flatten(action)] == [(), (2,), (2,), (3,)]


def choices():
    logits = torch.randn(2, 5, 3, 4).requires_grad_()
    return logits, logits + torch.tensor([0, 0, -torch.inf, ILLEGAL_LOGIT])


def test_the_categorical_has_rllibs_draws_figures_and_gradients():
    leaf, (logits, other) = choices()
    results = []
    for cls in (Categorical, TorchCategorical):
        torch.manual_seed(0)
        policy = cls.from_logits(logits)
        actions = policy.sample()
        figures = [policy.logp(actions), policy.logp(actions[0]), policy.entropy()]
        figures.append(policy.kl(TorchCategorical(other)))
        [gradient] = torch.autograd.grad(sum(figures[:2]).sum(), leaf, retain_graph=True)
        greedy, several = policy.to_deterministic().sample(), policy.sample(sample_shape=(2,))
        results.append([actions, greedy, several, gradient, policy.kl(cls(other)), *figures])
    torch.testing.assert_close(*results, atol=1e-5, rtol=0)


def test_the_categorical_takes_chances_too():
    chances = torch.tensor([[1.0, 3.0, 0.0]])
    assert_close(Categorical(probs=chances).entropy(), TorchCategorical(probs=chances).entropy())


def test_the_categorical_draws_nothing_from_nan():
    with pytest.raises(RuntimeError, match="nan"):
        Categorical(torch.tensor([[0.0, 1.0], [torch.nan, 0.0]])).sample()
