import pytest
import torch
from gymnasium.spaces import Dict, Discrete, MultiDiscrete, Tuple

import zoo
from zoo_tests.cases import flags, floats, masked
from zoo_tests.helpers import assert_close, count_parameters


def logits_of(module, mask, key="action_mask"):
    mask = torch.tensor(mask)
    batch = {"obs": {"observation": torch.ones(len(mask), 3), key: mask}}
    return module.forward_train(batch)["action_dist_inputs"]


def masked_module(action_space, size):
    return zoo.build("zoo_masked", masked(floats(3), flags(size)), action_space)


def test_legal_logits_are_untouched_and_the_mask_is_no_input():
    module = masked_module(Discrete(4), 4)
    free, limited = logits_of(module, [[1, 1, 1, 1], [1, 0, 0, 1]])
    assert_close(limited[[0, 3]], free[[0, 3]])
    assert limited.softmax(-1)[[1, 2]].tolist() == [0, 0]
    assert count_parameters(module) == count_parameters(zoo.build("zoo_fc", floats(3), Discrete(4)))


def named_masks(*sizes):
    return masked(floats(3), Dict(move=flags(sizes[0]), attack=flags(sizes[1])))


def test_named_masks_that_could_be_swapped_are_refused():
    with pytest.raises(ValueError, match=r"ambiguous.*Make them a Tuple"):
        zoo.build("zoo_masked", named_masks(2, 2), MultiDiscrete([2, 2]))


@pytest.mark.parametrize(("sizes", "options"), [((3, 2), {}), ((2, 2), {"sort_masks": True})])
def test_other_named_masks_go_in_sorted_order(sizes, options):
    module = zoo.build("zoo_masked", named_masks(*sizes), MultiDiscrete(sizes[::-1]), **options)
    mask = {"move": [1, 0, 0][: sizes[0]], "attack": [0, 1]}
    assert zoo.load(module).act({"observation": [0, 0, 0], "action_mask": mask}).tolist() == [1, 0]


def test_an_empty_component_allows_all_of_its_actions():
    module = masked_module(MultiDiscrete([2, 3]), 5)
    empty, full = logits_of(module, [[0, 0, 0, 1, 0], [1, 1, 0, 1, 0]])
    assert_close(empty, full)


@pytest.mark.parametrize("half_precision", [False, True])
@pytest.mark.parametrize(
    "action_space",
    [Discrete(6), MultiDiscrete([2, 4]), Tuple([Discrete(2), MultiDiscrete([2, 2])])],
    ids=str,
)
def test_a_strong_taste_for_illegal_actions_keeps_the_loss_finite(action_space, half_precision):
    module = masked_module(action_space, 6)
    mask = [[0, 1, 0, 1, 1, 0]] * 200
    module.policy_head.bias.data = 1e4 * (1 - torch.tensor(mask[0], dtype=torch.float32))
    distribution = module.get_train_action_dist_cls().from_logits
    old = distribution(logits_of(module, mask).detach())
    module.policy_head.weight.data *= 2
    with torch.autocast("cpu", torch.float16, enabled=half_precision):
        new = distribution(logits_of(module, mask))

    assert new.logp(new.sample()).min() > -5
    assert new.logp(new.to_deterministic().sample()).min() > -5
    loss = (new.entropy() + old.kl(new) + new.logp(old.sample())).mean()
    loss.backward()
    assert loss.isfinite()
    assert all(p.grad.isfinite().all() for p in module.actor.parameters())


def test_mask_key():
    space = Dict({"legal": flags(3), "observation": floats(3)})
    module = zoo.build("zoo_masked", space, Discrete(3), mask_key="legal")
    assert logits_of(module, [[0, 1, 0]], "legal").softmax(-1).tolist() == [[0, 1, 0]]


@pytest.mark.parametrize("value", [0.5, -1.0, 2.0, float("nan")])
def test_a_flag_that_is_neither_0_nor_1(value):
    with pytest.raises(ValueError, match=f"holds {value:g}, .*MeanStdFilter"):
        logits_of(masked_module(Discrete(3), 3), [[1, value, 0]])
