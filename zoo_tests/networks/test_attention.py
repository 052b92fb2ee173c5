from itertools import pairwise

import pytest
import torch
import tree
from hypothesis import given
from hypothesis import strategies as st

import zoo
from zoo_tests.helpers import assert_close

TIME = 12


def transformer(window, units=1):
    torch.manual_seed(0)
    options = zoo.AttentionMemory.Options(
        attention_window=window, attention_dim=8, attention_num_transformer_units=units
    )
    return zoo.Transformer(3, options)


def run(layer, inputs, cuts=(), state=None):
    """In chunks that start at these steps."""
    state = state or tree.map_structure(lambda x: torch.stack([x] * 2), layer.initial_state())
    outputs = []
    for start, end in pairwise([0, *sorted(cuts), inputs.shape[1]]):
        features, state = layer(inputs[:, start:end], state)
        outputs.append(features)
    return torch.cat(outputs, dim=1), state


@given(st.integers(2, 15), st.integers(1, 3), st.sets(st.integers(1, TIME - 1)))
def test_any_chunks_give_what_the_whole_sequence_does(window, units, cuts):
    layer, inputs = transformer(window, units), torch.randn(2, TIME, 3)
    whole = run(layer, inputs)
    assert_close(run(layer, inputs, cuts), whole)
    assert_close(run(layer, inputs, range(1, TIME)), whole)


@pytest.mark.parametrize("cuts", [(), range(1, TIME), (3, 6, 9)])
def test_a_step_reaches_exactly_the_window_that_starts_with_it(cuts):
    layer, inputs = transformer(window=7), torch.randn(2, TIME, 3)
    changed = inputs.clone()
    changed[0, 2] += 1
    differs = (run(layer, inputs, cuts)[0] != run(layer, changed, cuts)[0]).any(-1)
    assert differs.nonzero().tolist() == [[0, step] for step in range(2, 9)]


def test_the_empty_part_of_the_cache_is_never_read():
    layer, inputs = transformer(window=7, units=2), torch.randn(2, 3, 3)
    state = {"cache": torch.randn(2, 2, 6, 8), "filled": torch.zeros(2, 6)}
    assert_close(run(layer, inputs, state=state)[0], run(layer, inputs)[0])


def test_it_tells_the_order_of_earlier_steps():
    layer, inputs = transformer(window=7), torch.randn(2, 3, 3)
    last, swapped = (run(layer, x)[0][:, -1] for x in (inputs, inputs[:, [1, 0, 2]]))
    assert (last - swapped).abs().max() > 0.01


def test_heads_must_share_the_width_evenly():
    with pytest.raises(ValueError, match="multiple of attention_num_heads=4"):
        zoo.AttentionMemory.Options(attention_dim=10)
