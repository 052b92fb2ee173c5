"""`zoo_graph`."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import (
    Box,
    Dict,
    Discrete,
    Graph,
    GraphInstance,
    MultiDiscrete,
    Sequence,
    Tuple,
)
from ray.rllib.utils.spaces.repeated import Repeated

import zoo
from zoo.wrappers import Pad
from zoo_tests.cases import flags, floats
from zoo_tests.helpers import assert_close
from zoo_tests.structures import KINDS, batch_of, edge_list, matrix, run, shaken, stack
from zoo_tests.wrappers.test_pad import Drawn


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


PAIR = Box(0, 4, (2,), np.int64)
LISTED = {
    "nodes": [[0.1, 0.9], [-0.5, 0.2], [0.7, -0.3]],
    "edges": [[0, 1], [2, 1], [2, 0]],
    "lengths": [[0.3], [-0.8], [0.5]],
}


def from_lists(edges, lengths=None, /, **options):
    entries = {"nodes": Repeated(floats(2), 5), "edges": edges}
    env = Pad(Drawn(Dict(entries | ({"lengths": lengths} if lengths else {}))), rows=6)
    options |= {"points_to": "nodes"}
    return env, shaken("zoo_graph", env.observation_space, Discrete(5), options)


def logits_as_a_graph(module, lengths):
    """Those of the same weights on gymnasium's own form of the graph."""
    env = Pad(Drawn(Graph(floats(2), floats(1) if lengths else None)), rows=5, edges=6)
    other = shaken("zoo_graph", env.observation_space, Discrete(5), {"points_to": "observation"})
    for ours, theirs in zip(module.parameters(), other.parameters(), strict=True):
        theirs.detach().copy_(ours)
    graph = GraphInstance(np.array(LISTED["nodes"]), lengths, np.array(LISTED["edges"]))
    return run(other, stack([env.observation(graph)]))


@pytest.mark.parametrize(
    "edges",
    [
        Repeated(PAIR, 6),
        Sequence(PAIR),
        Sequence(MultiDiscrete([5, 5])),
        Sequence(Tuple([Discrete(5), Discrete(5)])),
    ],
    ids=["repeated", "sequence", "multi-discrete", "tuple"],
)
def test_nodes_and_edges_as_two_lists(edges):
    env, module = from_lists(edges)
    seen = stack([env.observation(LISTED)])
    assert_close(run(module, seen), logits_as_a_graph(module, None))


def test_edge_features_as_a_third_list():
    env, module = from_lists(
        Sequence(PAIR), Sequence(floats(1)), edge_links="edges", edges="lengths"
    )
    seen = stack([env.observation(LISTED)])
    seen["edges"]["rows"][:, 3:], seen["lengths"]["rows"][:, 3:] = 1, torch.nan
    assert_close(run(module, seen), logits_as_a_graph(module, LISTED["lengths"]))
    with pytest.raises(ValueError, match="'edges' lists 3 links, but 'lengths' has 1 rows"):
        zoo.load(module).act(LISTED | {"lengths": [[0.3]]})


def test_edge_features_beside_the_links_in_one_list():
    options = {"edge_links": "edges/rows/link", "edges": "edges/rows/length"}
    env, module = from_lists(Sequence(Dict(link=PAIR, length=floats(1))), **options)
    pairs = zip(LISTED["edges"], LISTED["lengths"], strict=True)
    edges = [{"link": link, "length": length} for link, length in pairs]
    seen = stack([env.observation(LISTED | {"edges": edges})])
    assert_close(run(module, seen), logits_as_a_graph(module, LISTED["lengths"]))


@pytest.mark.parametrize("in_a_batch", [False, True])
def test_a_listed_link_past_the_last_node(in_a_batch):
    agent, seen = zoo.load(from_lists(Sequence(PAIR))[1]), LISTED | {"edges": [[0, 1], [3, 1]]}
    with pytest.raises(ValueError, match="'nodes' has 3 nodes, but a link in 'edges' names node 3"):
        agent.act([LISTED, seen] if in_a_batch else seen)


@pytest.mark.parametrize("links", [Box(-1, 2, (2, 2), np.int64), Box(-np.inf, np.inf, (2, 2))])
def test_a_link_that_names_no_node(links):
    space = Dict(nodes=floats(3, 2), edge_links=links)
    agent = zoo.load(shaken("zoo_graph", space, Discrete(3), {"points_to": "nodes"}))
    seen = {"nodes": LISTED["nodes"], "edge_links": [[0, 2], [-1, -1]]}
    assert agent.act(seen) in Discrete(3)
    with pytest.raises(ValueError, match=r"'edge_links' holds a link to none of the 3 nodes: 3"):
        agent.act(seen | {"edge_links": [[1, 3], [-1, -1]]})
