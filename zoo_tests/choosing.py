"""Tasks of one step, in which the agent chooses among things. The right choice earns 1."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

from zoo_tests.older_ray.installed import is_before


class Choosing(gymnasium.Env):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation, self.best = self.draw(self.np_random)
        return self.observation, {}

    def step(self, action):
        return self.observation, float(action == self.best), True, False, {}


class Jobs(Choosing):
    """Pick the longest waiting job, or the shortest, as another entry says. Absent rows are NaN."""

    def __init__(self, config=None):
        self.rows = (config or {}).get("size", 8)
        self.action_space = Discrete(self.rows)
        self.observation_space = Dict(
            {
                "flags": MultiBinary(self.rows),
                "jobs": Box(0, 1000, (self.rows, 2)),
                "wants_longest": Discrete(2),
            }
        )

    def step(self, action):
        assert self.observation["flags"][action], "an absent job was chosen"
        return super().step(action)

    def draw(self, random):
        flags = random.permutation(self.rows) < random.integers(self.rows // 2, self.rows + 1)
        jobs = random.uniform(300, 700, (self.rows, 2)).astype(np.float32)
        jobs[random.choice(np.flatnonzero(flags), 2, replace=False), 0] = 150, 850
        jobs[~flags] = np.nan
        wants_longest = random.integers(2)
        best = (np.nanargmax if wants_longest else np.nanargmin)(jobs[:, 0])
        if is_before("2.48"):  # It refuses a first observation that is outside its space.
            jobs[~flags] = 1000
        return {"flags": flags.astype(np.int8), "jobs": jobs, "wants_longest": wants_longest}, best


class Ring(Choosing):
    """Pick the node two steps after the marked one, on a ring with one-way edges."""

    def __init__(self, config=None):
        self.size = size = (config or {}).get("size", 8)
        self.action_space = Discrete(size)
        self.observation_space = Dict(
            {"edge_links": Box(0, size - 1, (size, 2), np.int64), "nodes": Box(0, 1, (size, 1))}
        )

    def draw(self, random):
        order = random.permutation(self.size)
        links = random.permutation(np.stack([order, np.roll(order, -1)], axis=1))
        nodes = np.float32(np.arange(self.size) == order[0])[:, None]
        return {"edge_links": links, "nodes": nodes}, order[2]


class Gap(Choosing):
    """Pick the cell between two stones, among lone stones."""

    def __init__(self, config=None):
        self.size = size = (config or {}).get("size", 6)
        self.action_space = Discrete(size * size)
        self.observation_space = Box(0, 1, (size, size, 1), np.int8)

    def draw(self, random):
        board = np.zeros((self.size, self.size, 1), np.int8)
        row, column = random.integers(self.size), random.integers(1, self.size - 1)
        for other in random.permutation(np.delete(np.arange(self.size), row))[:2]:
            board[other, random.integers(self.size)] = 1
        board[row, [column - 1, column + 1]] = 1
        return board, row * self.size + column


class Workshop(gymnasium.Env):
    """Pick a job, and then one of the machines that may run it. "assignee" sorts before "job"."""

    def __init__(self, config=None):
        jobs, machines = self.sizes = (config or {}).get("sizes", (5, 4))
        self.action_space = Dict({"assignee": Discrete(machines), "job": Discrete(jobs)})
        mask = Dict({"assignee": MultiBinary([jobs, machines]), "job": MultiBinary(jobs)})
        tables = {"jobs": Box(0, 1, (jobs, 4)), "machines": Box(0, 1, (machines, 4))}
        self.observation_space = Dict({"action_mask": mask, **tables})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        random, (jobs, machines) = self.np_random, self.sizes
        job_kinds = random.integers(4, size=jobs)
        machine_kinds = random.permutation(machines) % 4
        self.is_alike = job_kinds[:, None] == machine_kinds
        pairs = ~self.is_alike & (random.random(self.sizes) < 0.8)
        pairs[range(jobs), (self.is_alike * random.random(self.sizes)).argmax(1)] = True
        pairs[random.choice(jobs, 2, replace=False)] = False
        self.observation = {
            "action_mask": {"assignee": np.int8(pairs), "job": np.int8(pairs.any(1))},
            "jobs": np.eye(4, dtype=np.float32)[job_kinds],
            "machines": np.eye(4, dtype=np.float32)[machine_kinds],
        }
        return self.observation, {}

    def step(self, action):
        """Each legal job has one legal machine of its own kind, which earns 1."""
        pair = action["job"], action["assignee"]
        assert self.observation["action_mask"]["assignee"][pair], f"illegal pair {pair}"
        return self.observation, float(self.is_alike[pair]), True, False, {}


def score(agent, env, episodes=200):
    total = 0
    for seed in range(episodes):
        total += env.step(agent.act(env.reset(seed=10_000 + seed)[0]))[1]
    return total / episodes


# The model, the task, its options, and the settings of a larger task.
TASKS = {
    "set": ("zoo_set", Jobs, {"points_to": "jobs", "present": "flags"}, {"size": 32}),
    "graph": ("zoo_graph", Ring, {"points_to": "nodes"}, {"size": 32}),
    "board": ("zoo_board", Gap, {"points_to": "observation"}, {"size": 11}),
    "pairs": (
        "zoo_set",
        Workshop,
        {"points_to": {"job": "jobs", "assignee": "machines"}, "depends_on": {"assignee": "job"}},
        {"sizes": (12, 7)},
    ),
}
