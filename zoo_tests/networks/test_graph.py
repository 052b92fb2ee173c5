"""`zoo_graph`."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete

import zoo
from zoo_tests.cases import flags, floats
from zoo_tests.helpers import assert_close
from zoo_tests.structures import KINDS, batch_of, edge_list, matrix, run, shaken


def test_the_order_of_nodes_and_edges_does_not_matter():
    module, seen = shaken(*KINDS["edge list"](6), depth=2), batch_of(edge_list(6, 18))
    seen["edge_links"].clamp_(0, 5)
    nodes, edges = torch.randperm(6), torch.randperm(18)
    moved = seen | {key: seen[key][:, nodes] for key in ("nodes", "present")}
    moved |= {key: seen[key][:, edges] for key in ("edges", "edge_present")}
    moved["edge_links"] = nodes.argsort()[seen["edge_links"][:, edges]]
    logits, values = run(module, seen)
    assert_close(run(module, moved), (logits[:, [*nodes, 6, 7]], values))


def test_the_order_of_a_matrix_does_not_matter():
    module, seen, order = shaken(*KINDS["matrix"](6)), batch_of(matrix(6)), torch.randperm(6)
    moved = seen | {key: seen[key][:, order] for key in ("nodes", "present")}
    moved["adjacency"] = seen["adjacency"][:, order][:, :, order]
    logits, values = run(module, seen)
    assert_close(run(module, moved), (logits[:, [*order, 6, 7]], values))


def test_an_edge_counts_only_between_present_nodes():
    module, seen = shaken(*KINDS["edge list"](6)), batch_of(edge_list(6, 18))
    links, before = seen["edge_links"], run(module, seen)
    ends = seen["present"].gather(1, links.clamp(0, 5).flatten(1)).view_as(links)
    seen["edge_present"] *= ((ends == 1) & (links >= 0) & (links < 6)).all(-1)
    seen["edges"][seen["edge_present"] == 0] = torch.nan
    links[seen["edge_present"] == 0] = 10**6
    assert_close(run(module, seen), before)


@pytest.mark.parametrize(
    ("kind", "key", "change"),
    [
        ("edge list", "edge_links", lambda links: links.flip(-1)),
        ("edge list", "edges", torch.neg),
        ("matrix", "adjacency", lambda links: links.mT),
    ],
)
def test_direction_and_edge_features_matter(kind, key, change):
    module = shaken(*KINDS[kind](6))
    seen = batch_of(module.observation_space)
    assert not torch.allclose(run(module, seen)[1], run(module, seen | {key: change(seen[key])})[1])


@pytest.mark.parametrize(
    ("key", "options"), [("edge_index", {}), ("edges", {}), ("roads", {"edge_links": "roads"})]
)
def test_a_list_by_another_name_and_on_its_side(key, options):
    upright = Dict({"edge_links": Box(0, 4, (7, 2), np.int64), "nodes": floats(5, 3)})
    sideways = Dict({key: Box(0, 4, (2, 7), np.int64), "nodes": floats(5, 3)})
    first = shaken("zoo_graph", upright, Discrete(3), {})
    second = shaken("zoo_graph", sideways, Discrete(3), options)
    zoo.transfer(first, second)
    seen = batch_of(upright)
    assert_close(
        run(second, {key: seen["edge_links"].mT, "nodes": seen["nodes"]}), run(first, seen)
    )


@pytest.mark.parametrize(
    ("entries", "options", "message"),
    [
        ({}, {}, "needs either a list of edges or an adjacency matrix"),
        ({"edges": floats(7, 2)}, {}, "Name that list in the option `edge_links`"),
        ({"adjacency": floats(4, 4)}, {}, r"leading axes are \[5, 5\]"),
        ({"edge_links": floats(7, 2), "edges": floats(6, 1)}, {}, r"'edges' needs .* \[7\]"),
        ({"roads": floats(7, 2)}, {"edge_links": "road"}, "Did you mean 'roads'"),
    ],
)
def test_mistakes(entries, options, message):
    with pytest.raises(ValueError, match=message):
        zoo.build("zoo_graph", Dict({"nodes": floats(5, 3), **entries}), Discrete(3), **options)


def test_flags_that_are_called_masks_are_not_taken_for_the_actions(caplog):
    edges = {"edge_links": Box(-1, 4, (5, 2), np.int64), "edge_mask": flags(5)}
    space = Dict(nodes=floats(5, 3), node_mask=flags(5), **edges)
    zoo.build("zoo_graph", space, Discrete(5), points_to="nodes")
    assert not caplog.text
