"""highway-env's highway-fast-v0: drive fast among other cars, and hit none."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

from .runner import FLAT, STOCK, Exam, Model, Task, falling

STEPS = 20_000
OTHER_CARS = 9
ACTIONS, SLOWER = 5, 4


class Highway(gymnasium.Wrapper):
    """Splits the table into the driver's own row, the other cars, and their presence column."""

    def __init__(self, config=None) -> None:
        table = {"type": "Kinematics", "vehicles_count": 1 + OTHER_CARS}
        super().__init__(
            gymnasium.make("highway_env:highway-fast-v0", config={"observation": table})
        )
        self.observation_space = Dict(
            own=Box(-1, 1, (4,)),
            cars=Box(-1, 1, (OTHER_CARS, 4)),
            present=Box(0, 1, (OTHER_CARS,), np.int8),
        )

    def reset(self, *, seed=None, options=None):
        self.earned = 0.0
        return _split(self.env.reset(seed=seed)[0]), {}

    def step(self, action):
        table, reward, terminated, truncated, _ = self.env.step(action)
        self.earned += reward
        return _split(table), reward, terminated, truncated, {"score": self.earned}


def _split(table: np.ndarray) -> dict[str, np.ndarray]:
    return {"own": table[0, 1:], "cars": table[1:, 1:], "present": np.int8(table[1:, 0])}


TASK = Task(
    "highway",
    Highway,
    models=[Model("zoo_set", {"present": "present"}), FLAT, STOCK],
    rules={
        "always slowing down": lambda *_: SLOWER,
        "random": lambda _, random: random.integers(ACTIONS),
    },
    exams=[Exam("return", 100)],
    steps=STEPS,
    settings={"lr": falling(1e-3, STEPS), "gamma": 0.8, "num_envs_per_env_runner": 8}
    | {"train_batch_size": 512, "minibatch_size": 64, "num_epochs": 8},
)
