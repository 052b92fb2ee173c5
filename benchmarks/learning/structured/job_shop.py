"""A job shop, trained on random instances and scored on Taillard's, which JSSEnv carries."""

from importlib.metadata import distribution

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from .runner import FLAT, STOCK, Exam, Model, Task, falling, random_legal

STEPS = 50_000
TIME_UNIT = 100  # The longest operation takes 99.
DURATION, WORK_LEFT = 0, 1  # The first columns of a job's row.


class JobShop(gymnasium.Env):
    """Each job visits every machine, in an order of its own. The score is when the last one ends.

    The action picks one of the jobs that can start soonest, so no machine idles while a job waits
    for it. A step costs what it adds to a lower bound on the score.
    """

    def __init__(self, config=None, jobs: int = 15, machines: int = 15) -> None:
        self.size, flags = (jobs, machines), Box(0, 1, (jobs,), np.int8)
        self.action_space = Discrete(jobs)
        self.observation_space = Dict(
            jobs=Box(-np.inf, np.inf, (jobs, 8)), unfinished=flags, action_mask=flags
        )

    def instance(self) -> tuple[np.ndarray, np.ndarray]:
        """Each operation's machine and duration, drawn as Taillard's were."""
        routes = self.np_random.random(self.size).argsort(axis=1)
        return routes, self.np_random.integers(1, TIME_UNIT, self.size)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        routes, durations = self.instance()
        jobs, machines = self.size
        # Empty operations at the end give every job a next one, and one after that.
        self.routes, self.durations = (np.pad(x, [(0, 0), (0, 2)]) for x in (routes, durations))
        self.jobs, self.stage = np.arange(jobs), np.zeros(jobs, int)
        self.job_free, self.machine_free = np.zeros(jobs), np.zeros(machines)
        self.job_work = durations.sum(axis=1)
        self.machine_work = np.bincount(routes.ravel(), durations.ravel())
        self.look_ahead()
        return self.observe(), {}

    def step(self, action):
        before = self.bound
        self.start(action)
        while self.can_start.sum() == 1:  # There is nothing to decide.
            self.start(self.can_start.argmax())
        reward, is_over = (before - self.bound) / TIME_UNIT, not self.unfinished.any()
        return self.observe(), reward, is_over, False, {"score": self.job_free.max()}

    def start(self, job: int) -> None:
        machine, duration = self.machines[job], self.durations[job, self.stage[job]]
        self.job_free[job] = self.machine_free[machine] = self.starts[job] + duration
        self.job_work[job] -= duration
        self.machine_work[machine] -= duration
        self.stage[job] += 1
        self.look_ahead()

    def look_ahead(self) -> None:
        self.unfinished, self.machines = self.job_work > 0, self.routes[self.jobs, self.stage]
        earliest = np.maximum(self.job_free, self.machine_free[self.machines])
        self.starts = np.where(self.unfinished, earliest, self.job_free)
        self.now = self.starts[self.unfinished].min(initial=self.job_free.max())
        self.can_start = self.unfinished & (self.starts == self.now)
        self.job_ends = self.starts + self.job_work
        self.machine_ends = np.maximum(self.machine_free, self.now) + self.machine_work
        self.bound = max(self.job_ends.max(), self.machine_ends.max())

    def observe(self):
        following = self.jobs, self.stage + 1
        columns = [
            self.durations[self.jobs, self.stage],
            self.job_work,
            self.size[1] - self.stage,
            self.starts - self.now,
            self.bound - self.job_ends,
            self.bound - self.machine_ends[self.machines],
            self.durations[following],
            np.maximum(self.machine_free[self.routes[following]] - self.now, 0),
        ]
        return {
            "jobs": np.float32(np.column_stack(columns) * self.unfinished[:, None] / TIME_UNIT),
            "unfinished": np.int8(self.unfinished),
            "action_mask": np.int8(self.can_start),
        }


class Taillard(JobShop):
    """An instance from E. Taillard, "Benchmarks for basic scheduling problems", 1993."""

    def __init__(self, number: int) -> None:
        file = distribution("JSSEnv").locate_file(f"JSSEnv/envs/instances/ta{number:02}")
        self.pairs = np.loadtxt(file, int, skiprows=1)
        super().__init__(jobs=len(self.pairs), machines=self.pairs.shape[1] // 2)

    def instance(self):
        return self.pairs[:, ::2], self.pairs[:, 1::2]


def _first_by(column: int, sign: int = 1):
    return lambda observation, _: np.where(
        observation["action_mask"], sign * observation["jobs"][:, column], np.inf
    ).argmin()


TASK = Task(
    "job-shop",
    JobShop,
    models=[Model("zoo_set", {"points_to": "jobs", "present": "unfinished"}), FLAT, STOCK],
    rules={
        "shortest operation first": _first_by(DURATION),
        "shortest job first": _first_by(WORK_LEFT),
        "longest job first": _first_by(WORK_LEFT, sign=-1),
        "random": random_legal,
    },
    exams=[
        Exam("makespan, ta01 to ta10", 10, lambda i: Taillard(1 + i)),
        Exam("100 random instances", 100),
        Exam("ta41 to ta50", 10, lambda i: Taillard(41 + i), is_larger=True),
    ],
    steps=STEPS,
    settings={"lr": falling(1e-3, STEPS), "gamma": 0.97, "lambda_": 0.9},
)
