"""The cost of a training pass at ten times the size. Linear growth gives 10 at most."""

from collections.abc import Iterator
from functools import partial

import torch
import tree
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

import zoo

from .images import backward
from .measuring import Ratio, Work, peak_bytes, time_ratios


def run() -> Iterator[Ratio]:
    for label, make, size in [
        ("the batch, `zoo_impala`", _images, 32),
        ("the batch, `zoo_masked`", partial(_masked, actions=10), 512),
        ("the sequence length, `zoo_lstm`", _sequences, 20),
        ("the action count, `zoo_masked`", partial(_masked, 256), 1000),
        ("the batch, `zoo_cnn`", partial(_images, name="zoo_cnn"), 32),
        ("the batch, `zoo_simba`", partial(_entries, "zoo_simba", entries=1), 256),
        ("the batch, `zoo_gru`", partial(_sequences, 20, name="zoo_gru"), 16),
        ("the batch, `zoo_attention`", partial(_sequences, 20, name="zoo_attention"), 16),
        ("the window, `zoo_attention`", _window, 50),
        ("the batch, `zoo_auto`", partial(_entries, "zoo_auto", entries=4), 256),
        ("the number of entries, `zoo_auto`", partial(_entries, "zoo_auto", 256), 4),
        ("the rows, `zoo_set`", _set, 20),
        ("the rows, `zoo_set` with `depth=0`", partial(_set, depth=0), 20),
        ("the edges, `zoo_graph`", partial(_graph, 50), 200),
        ("the nodes and edges, `zoo_graph`", lambda nodes: _graph(nodes, 4 * nodes), 50),
        ("the cells, `zoo_board`", _board, 40),
    ]:
        large, small = make(10 * size), make(size)
        against = f"the size {size}"
        yield Ratio(f"time at ten times {label}", against, time_ratios(large, small, rounds=5))
        yield Ratio(
            f"memory at ten times {label}", against, [peak_bytes(large) / peak_bytes(small)]
        )


def _images(rows: int, name: str = "zoo_impala") -> Work:
    module = zoo.build(name, Box(0, 1, (64, 64, 3)), Discrete(5))
    return partial(backward, module, {"obs": torch.rand(rows, 64, 64, 3)})


def _masked(rows: int, actions: int) -> Work:
    space = Dict({"action_mask": MultiBinary(actions), "x": Box(-1, 1, (16,))})
    observation = {"action_mask": torch.randint(2, (rows, actions)), "x": torch.rand(rows, 16)}
    return partial(
        backward, zoo.build("zoo_masked", space, Discrete(actions)), {"obs": observation}
    )


def _sequences(length: int, rows: int = 16, name: str = "zoo_lstm", **options) -> Work:
    module = zoo.build(name, Box(-1, 1, (16,)), Discrete(5), **options)
    state = tree.map_structure(lambda x: torch.stack([x] * rows), module.get_initial_state())
    return partial(backward, module, {"obs": torch.rand(rows, length, 16), "state_in": state})


def _window(steps: int) -> Work:
    return _sequences(20, name="zoo_attention", attention_window=steps)


def _entries(name: str, rows: int, entries: int) -> Work:
    """Vectors and large discrete entries, in turn."""
    kinds = [
        (Box(-1, 1, (16,)), torch.rand(rows, 16)),
        (Discrete(1000), torch.randint(1000, [rows])),
    ]
    spaces, values = ({f"x{n}": kinds[n % 2][side] for n in range(entries)} for side in (0, 1))
    return partial(backward, zoo.build(name, Dict(spaces), Discrete(5)), {"obs": values})


def _pointing(name: str, observation: dict[str, torch.Tensor], tokens: int, **options) -> Work:
    """The action chooses among the tokens of the first entry."""
    space = Dict(
        {key: Box(-1, 1000, x.shape[1:], x.numpy().dtype) for key, x in observation.items()}
    )
    module = zoo.build(name, space, Discrete(tokens), points_to=next(iter(observation)), **options)
    return partial(backward, module, {"obs": observation})


def _set(rows: int, **options) -> Work:
    return _pointing("zoo_set", {"jobs": torch.rand(64, rows, 4)}, rows, **options)


def _graph(nodes: int, edges: int) -> Work:
    links = torch.randint(nodes, (64, edges, 2))
    return _pointing("zoo_graph", {"nodes": torch.rand(64, nodes, 4), "edge_links": links}, nodes)


def _board(cells: int) -> Work:
    height = round(cells**0.5 / 5) * 5
    return _pointing("zoo_board", {"board": torch.rand(64, height, cells // height, 4)}, cells)
