"""`zoo_board`."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, MultiDiscrete

import zoo
from zoo_tests.helpers import assert_close
from zoo_tests.structures import batch_of, run, shaken

POINTING = {"points_to": "observation", "actions_per_token": 3}


def test_channels_first_and_last_are_the_same_board():
    last, first = (
        shaken("zoo_board", Box(-9, 9, shape), Discrete(90), POINTING)
        for shape in [(5, 6, 2), (2, 5, 6)]
    )
    first.load_state_dict(
        {key: x for key, x in last.state_dict().items() if "normalizer" not in key}, strict=False
    )
    seen = batch_of(last.observation_space)
    last.forward_train({"obs": seen})
    first.forward_train({"obs": seen.movedim(-1, 1)})
    assert_close(first.normalizer.observation.running_mean.flatten(), seen.mean((0, 1, 2)))
    assert_close(run(first, seen.movedim(-1, 1)), run(last, seen))


@pytest.mark.parametrize("space", [Box(0, 2, (5, 6), np.int8), MultiDiscrete(np.full((5, 6), 3))])
def test_a_cells_moves_lie_together_row_by_row(space):
    module = shaken("zoo_board", space, Discrete(90), POINTING, depth=0)
    board = torch.zeros(1, 5, 6, dtype=torch.int64)
    board[0, 1, 4] = 2
    moves = run(module, board)[0].view(30, 3)
    assert ((moves - moves[0]).abs() > 1e-5).any(1).nonzero().tolist() == [[1 * 6 + 4]]


def test_an_action_that_is_no_cell_knows_what_lies_where():
    module = shaken("zoo_board", Box(0, 1, (6, 7, 2), np.int8), Discrete(7), {}, depth=0)
    seen = batch_of(module.observation_space)
    assert not torch.allclose(run(module, seen)[0], run(module, seen.flip(2))[0], atol=1e-3)


def test_an_entry_that_is_no_board():
    with pytest.raises(ValueError, match="A board is one array of two or more axes"):
        zoo.build("zoo_auto", Box(0, 1, (9,)), Discrete(9), encoders={"observation": "board"})


@pytest.mark.parametrize(("shape", "layout"), [((2, 8, 8), None), ((5, 6, 7), "channels_first")])
def test_a_board_of_kinds_needs_its_channels_last(shape, layout):
    kinds = np.full(shape, 3)
    with pytest.raises(ValueError, match="Move its channels last"):
        zoo.build("zoo_board", MultiDiscrete(kinds), Discrete(4), layout=layout)
    last = MultiDiscrete(np.moveaxis(kinds, 0, -1))
    summary = zoo.summary(zoo.build("zoo_board", last, Discrete(4), layout="channels_last"))
    assert f"{shape[1]} x {shape[2]} cells" in str(summary)
