"""What an agent makes of unusual inputs. None of this needs Ray."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, Tuple

import zoo
from zoo_tests.cases import flags, floats
from zoo_tests.helpers import small
from zoo_tests.runs import PREVIOUS

PAIR = Tuple([floats(2), floats(2)])
A, B, C, D = np.float32([[0.1, 0.9], [-0.7, 0.3], [0.5, -0.5], [-0.2, -0.8]])
BAD = [np.inf, -np.inf, np.nan, 1e300]


def agent_for(space, name="zoo_fc", actions=None, **options):
    return zoo.load(zoo.build(name, space, actions or floats(2), **small(name) | options))


def assert_same(first, second):
    np.testing.assert_allclose(first, second, rtol=0, atol=1e-7, strict=True)


def test_a_list_for_a_tuple_is_one_observation():
    agent = agent_for(PAIR)
    for given in ([A, B], [A.tolist(), B.tolist()], np.array([A, B]), [tuple(A), tuple(B)]):
        assert_same(agent.act(given), agent.act((A, B)))


def test_a_batch_of_tuples():
    agent = agent_for(PAIR)
    two, three = [(A, B), (C, D)], [(A, B), (C, D), (A, D)]
    firsts, seconds = np.array([A, C, A]), np.array([B, D, D])
    expected = np.array([agent.act(row) for row in three])
    for given in (three, tuple(three), np.array(three), (firsts, seconds), [firsts, seconds]):
        assert_same(agent.act(given), expected)
    for given in (two, (firsts[:2], seconds[:2]), ([A, C], [B, D])):
        assert_same(agent.act(given), expected[:2])

    nested = agent_for(Dict({"pair": PAIR}))
    assert_same(nested.act({"pair": two}), nested.act([{"pair": row} for row in two]))


def test_a_square_batch_of_tuples_is_ambiguous():
    agent = agent_for(PAIR)
    arrays = [np.array([A, C]), np.array([B, D])]
    for given in (arrays, np.array(arrays), [[A, B], [C, D]], ((A, B), (C, D))):
        with pytest.raises(ValueError, match=r"ambiguous.*tuple of arrays.*list of tuples"):
            agent.act(given)


def test_two_discrete_pairs_are_never_read_as_columns():
    pair, rows = Tuple([Discrete(5), Discrete(5)]), ((0, 1), (2, 3))
    for space, given in [(pair, rows), (Dict(pair=pair), {"pair": rows})]:
        with pytest.raises(ValueError, match="ambiguous"):
            agent_for(space).act(given)
    agent = agent_for(pair)
    assert_same(agent.act(((0, 1), (1, 0))), agent.act([(0, 1), (1, 0)]))  # Both ways agree.


def test_the_documented_batches_of_nested_tuples_are_never_ambiguous():
    pair = Tuple([Discrete(9), Discrete(9)])
    agent, rows = agent_for(Tuple([pair, pair])), [((0, 1), (2, 3)), ((4, 5), (6, 7))]
    stacked = (np.array([0, 4]), np.array([1, 5])), (np.array([2, 6]), np.array([3, 7]))
    for given in (rows, stacked):
        assert_same(agent.act(given), np.array([agent.act(row) for row in rows]))


@pytest.mark.parametrize(
    ("space", "given", "message"),
    [
        (PAIR, (A, B, C), "tuple of length 3"),
        (PAIR, (A,), "'1'.* is missing"),
        (PAIR, [A, [1, 2, 3]], r"'1' has the shape \[3\]"),
        (PAIR, ((A, B), {}), "Pass the observation alone"),
        (PAIR, (A, np.array([B, C])), "differ in their number of batch rows"),
        (floats(2), (A, {}), "Pass the observation alone"),
        (floats(2), ["1", "2"], "no regular array of real numbers"),
        (floats(2), [1j, 2], "no regular array of real numbers"),
        (floats(2), [None, 2], "no regular array of real numbers"),
        (Discrete(3), 1.5, "not in Discrete"),
        (Discrete(3), np.inf, "not in Discrete"),
        (Discrete(3, start=-1), np.uint64(2**64 - 1), "not in Discrete"),
    ],
)
def test_what_is_no_observation(space, given, message):
    with pytest.raises(ValueError, match=message):
        agent_for(space).act(given)


def test_fractions_in_a_space_of_whole_numbers_are_kept():
    agent = agent_for(Box(0, 9, (1,), np.uint8))
    assert len({agent.act([x]).tobytes() for x in (1, 1.5, 257)}) == 3


def test_a_missing_entry_is_named_unless_it_is_the_critics():
    space = Dict({"a": floats(2), "b": Dict({"c": floats(2), "d": floats(2)})})
    agent = agent_for(space, critic_keys=["b/d"])
    assert_same(agent.act({"a": A, "b": {"c": B}}), agent.act({"a": A, "b": {"c": B, "d": C}}))
    for given, name in [({"b": {"c": B}}, "a"), ({"a": A}, "b"), ({"a": A, "b": {"d": C}}, "b/c")]:
        with pytest.raises(ValueError, match=f"'{name}'.* is missing"):
            agent.act(given)


def test_a_tuple_without_the_critics_entry():
    agent = agent_for(PAIR, critic_keys=["1"])
    for given in ((A,), [A], (A, None)):
        assert_same(agent.act(given), agent.act((A, B)))


@pytest.mark.parametrize("bad", BAD)
@pytest.mark.parametrize("actions", [Discrete(3), floats(2)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_a_bad_number_is_refused(bad, actions, dtype):
    agent = agent_for(Dict({"a": floats(2), "b": Box(-9, 9, (2,), dtype)}), actions=actions)
    good, spoilt = {"a": A, "b": [1, 2]}, {"a": A, "b": [1, bad]}
    for given in (spoilt, [good, spoilt]):
        with pytest.raises(ValueError, match=r"'b' holds NaN.*too large for float32"):
            agent.act(given)


@pytest.mark.parametrize("bad", BAD)
def test_a_bad_reward_is_refused_only_where_it_is_read(bad):
    agent, other = (agent_for(floats(2), "zoo_lstm", **PREVIOUS) for _ in range(2))
    other._actor.load_state_dict(agent._actor.state_dict())
    assert_same(agent.act([A, B], reward=[bad, bad]), other.act([A, B]))
    with pytest.raises(ValueError, match="The reward is NaN, infinity"):
        agent.act([C, D], reward=[0, bad])
    for each in (agent, other):
        each.reset([1])
    assert_same(agent.act([C, D], reward=[1, bad]), other.act([C, D], reward=[1, 0]))

    forgetful = agent_for(floats(2))
    assert_same(forgetful.act(A, reward=bad), forgetful.act(A))


@pytest.mark.parametrize("name", ["zoo_gated", "zoo_lstm"])
def test_a_bad_number_on_an_idle_step(name):
    space = Dict({"alarm": floats(1), "x": floats(2)})
    agent = agent_for(space, name, gate={"key": "alarm", "above": 0}, idle_action=[0.5, 0.5])
    live = {"alarm": [1], "x": A}
    expected = agent.act([live, {"alarm": [-1], "x": B}])
    for idle in [*({"alarm": [-1], "x": [bad, 0]} for bad in BAD), {"alarm": [-np.inf], "x": B}]:
        agent.reset()
        assert_same(agent.act([live, idle]), expected)
    for key, value in [("alarm", [np.nan]), ("alarm", [np.inf]), ("x", [np.inf, 0])]:
        with pytest.raises(ValueError, match=f"NaN.*'{key}'|'{key}'.*NaN"):
            agent.act([live, live | {key: value}])


def test_diverged_weights_give_no_action():
    module = zoo.build("zoo_fc", floats(2), floats(2), fcnet_hiddens=[4])
    module.policy_head.bias.detach()[0] = np.nan
    with pytest.raises(ValueError, match="output is not finite"):
        zoo.load(module).act(A)


def test_a_gate_and_a_mask_given_as_lists():
    space = Dict({"action_mask": flags(3), "x": floats(2)})
    agent = agent_for(space, "zoo_gated", Discrete(3), gate={"key": "x", "index": 0, "above": 0})
    assert agent.act({"action_mask": [0, 0, 1], "x": [1, 0]}) == 2
    assert agent.act({"action_mask": [0, 0, 0], "x": [-1, 0]}) == 0


def rows_reset_by(rows):
    agent, batch = agent_for(floats(2), "zoo_lstm"), [A, B, C, D]
    first = agent.act(batch)
    agent.reset(rows)
    return np.flatnonzero((agent.act(batch) == first).all(axis=1)).tolist()


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (np.int8([0, 1]), [0, 1]),
        ([3, -4], [0, 3]),
        ({2}, [2]),
        (2, [2]),
        ([], []),
        (np.nonzero([0, 1, 1, 0]), [1, 2]),
        ([False, False, False, True], [3]),
        (torch.tensor([[True], [False], [True], [False]]), [0, 2]),
        (True, [0, 1, 2, 3]),
    ],
)
def test_reset_takes_indices_or_booleans(rows, expected):
    assert rows_reset_by(rows) == expected


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.int8([0, 0, 0, 1]), "names a row twice.*pass booleans"),
        ([0, 0, 0, 0], "names a row twice.*pass booleans"),
        ([3, -1], "names a row twice"),
        ([0.0, 0.0, 0.0, 1.0], "integer indices.*pass booleans"),
        ([True, False], "2 booleans, for a batch of 4"),
        ([4], r"rows \[4\], for a batch of 4"),
    ],
)
def test_what_reset_refuses(rows, message):
    with pytest.raises((ValueError, IndexError), match=message):
        rows_reset_by(rows)


def test_an_agent_without_memory_has_nothing_to_reset():
    agent = agent_for(floats(2))
    first = agent.act([A, B])
    agent.reset([0, 0])
    assert_same(agent.act([A, B]), first)
