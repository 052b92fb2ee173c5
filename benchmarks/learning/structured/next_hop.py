"""Routing on a new random graph in each episode, from its links alone."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from .runner import FLAT, STOCK, Exam, Model, Task, falling, random_legal

STEPS = 30_000
NODES = 16
MEAN_DEGREE = 3
IS_HERE, IS_GOAL = 0, 1  # The columns of a node's row.


class NextHop(gymnasium.Env):
    """Pays 1 at the goal, which is two hops away or more. Only a shortest path scores."""

    def __init__(self, config=None, nodes: int = NODES) -> None:
        self.size = nodes
        self.action_space = Discrete(nodes)
        self.observation_space = Dict(
            nodes=Box(0, 1, (nodes, 2)),
            adjacency=Box(0, 1, (nodes, nodes), np.int8),
            action_mask=Box(0, 1, (nodes,), np.int8),
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.adjacency, self.goal = self.connected_graph(), self.np_random.integers(self.size)
        distances = self.distances_to_goal()
        if distances.max() < 2:
            return self.reset()
        self.here = self.np_random.choice(np.flatnonzero(distances >= 2))
        self.hops, self.fewest_hops = 0, distances[self.here]
        return self.observe(), {}

    def step(self, action):
        self.here, self.hops = action, self.hops + 1
        has_arrived = bool(action == self.goal)
        info = {"score": has_arrived and self.hops == self.fewest_hops}
        return self.observe(), float(has_arrived), has_arrived, self.hops == self.size, info

    def connected_graph(self) -> np.ndarray:
        """A random tree, and then random links."""
        links = np.zeros((self.size, self.size), np.int8)
        children = np.arange(1, self.size)
        links[self.np_random.integers(children), children] = 1
        unlinked = np.flatnonzero(np.triu(1 - links, k=1))
        missing = self.size * MEAN_DEGREE // 2 - len(children)
        links.flat[self.np_random.choice(unlinked, missing, replace=False)] = 1
        order = self.np_random.permutation(self.size)  # Or low numbers would be the hubs.
        return (links + links.T)[np.ix_(order, order)]

    def distances_to_goal(self) -> np.ndarray:
        distances, reached = np.zeros(self.size, int), np.arange(self.size) == self.goal
        while not reached.all():
            distances += ~reached
            reached |= self.adjacency[reached].any(axis=0)
        return distances

    def observe(self):
        nodes = np.zeros((self.size, 2), np.float32)
        nodes[self.here, IS_HERE] = nodes[self.goal, IS_GOAL] = 1
        neighbours = self.adjacency[self.here]
        return {"nodes": nodes, "adjacency": self.adjacency, "action_mask": neighbours}


def look_two_hops_ahead(observation, random) -> int:
    """The goal, or else a neighbour of the goal, or else any neighbour."""
    is_goal = observation["nodes"][:, IS_GOAL]
    for wanted in (is_goal, observation["adjacency"] @ is_goal):
        if (hits := wanted * observation["action_mask"]).any():
            return hits.argmax()
    return random_legal(observation, random)


TASK = Task(
    "next-hop",
    NextHop,
    models=[Model("zoo_graph", {"points_to": "nodes", "width": 32, "depth": 6}), FLAT, STOCK],
    rules={"looking two hops ahead": look_two_hops_ahead, "random": random_legal},
    exams=[
        Exam("shortest paths, 16 nodes", 1000),
        Exam("48 nodes", 300, lambda _: NextHop(nodes=3 * NODES), is_larger=True),
    ],
    steps=STEPS,
    settings={"lr": falling(2e-3, STEPS), "gamma": 0.8, "train_batch_size": 1024},
)
