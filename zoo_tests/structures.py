"""Models of sets, graphs and boards, and what their tests share."""

import numpy as np
import torch
import tree
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

import zoo
from zoo_tests.cases import floats
from zoo_tests.helpers import small


def table(rows):
    return Dict({"flags": MultiBinary(rows), "jobs": floats(rows, 3), "room": floats(2)})


def edge_list(nodes, edges):
    return Dict(
        {
            "edge_links": Box(-1, nodes, (edges, 2), np.int64),
            "edge_present": MultiBinary(edges),
            "edges": floats(edges, 2),
            "nodes": floats(nodes, 3),
            "present": MultiBinary(nodes),
            "room": floats(2),
        }
    )


def matrix(nodes):
    entries = {"nodes": floats(nodes, 3), "present": MultiBinary(nodes), "room": floats(2)}
    return Dict({"adjacency": MultiBinary([nodes, nodes]), **entries})


def board(height, width):
    return Dict({"board": Box(-9, 9, (height, width, 2)), "room": floats(2)})


# By size: the model, its spaces with two actions after the tokens', and its options.
KINDS = {
    "set": lambda n: (
        "zoo_set",
        table(n),
        Discrete(n + 2),
        {"points_to": "jobs", "present": "flags"},
    ),
    "edge list": lambda n: (
        "zoo_graph",
        edge_list(n, 3 * n),
        Discrete(n + 2),
        {"points_to": "nodes"},
    ),
    "matrix": lambda n: ("zoo_graph", matrix(n), Discrete(n + 2), {"points_to": "nodes"}),
    "board": lambda n: ("zoo_board", board(n, n), Discrete(n * n + 2), {"points_to": "board"}),
}


def shaken(name, observation_space, action_space, options, **more):
    """With weights far from their start, so that its outputs tell its inputs apart."""
    module = zoo.build(name, observation_space, action_space, **small(name) | options | more)
    for parameter in module.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return module


def batch_of(space, rows=6):
    space.seed(0)
    return stack([space.sample() for _ in range(rows)])


def stack(samples):
    return tree.map_structure(lambda *values: torch.as_tensor(np.array(values)), *samples)


def run(module, observation):
    """The logits and the values."""
    batch = {"obs": observation}
    return module.forward_inference(batch)["action_dist_inputs"], module.compute_values(batch)
