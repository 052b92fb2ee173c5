"""mpe2's simple_spread: three agents cover three landmarks, and avoid each other."""

import numpy as np
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

import zoo

from .runner import FIRST_UNSEEN_SEED, FLAT, Exam, Model, Player, Task, falling

STEPS = 80_000
PUSHES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])  # By action.


def make_game():
    from mpe2 import simple_spread_v4  # Only this task needs the package.

    return simple_spread_v4.parallel_env()


class Spread(ParallelPettingZooEnv):
    def __init__(self, config=None) -> None:
        super().__init__(make_game())


class SpreadWithState(ParallelPettingZooEnv):
    def __init__(self, config=None) -> None:
        super().__init__(zoo.wrappers.CentralState(make_game()))


def mean_returns(envs: list[ParallelPettingZooEnv], player: Player) -> list[float]:
    """For each game, the mean of its agents' returns."""
    returns = np.zeros(len(envs))
    for i, env in enumerate(envs):
        observations, _ = env.reset(seed=FIRST_UNSEEN_SEED + i)
        is_over = False
        while not is_over:
            actions = dict(zip(observations, player(list(observations.values())), strict=True))
            observations, rewards, _, truncated, _ = env.step(actions)
            returns[i] += np.mean(list(rewards.values()))
            is_over = truncated["__all__"]
    return returns.tolist()


def to_nearest_landmark(observation, _) -> int:
    velocity, landmarks = observation[:2], observation[4:10].reshape(3, 2)
    nearest = landmarks[np.hypot(*landmarks.T).argmin()]
    return (PUSHES @ (nearest - 0.4 * velocity)).argmax()  # It would coast that far.


TASK = Task(
    "spread",
    Spread,
    models=[
        Model(FLAT.name, FLAT.options | {"critic_keys": ["state"]}, "MAPPO", SpreadWithState),
        Model(FLAT.name, FLAT.options, "independent PPO"),
    ],
    rules={
        "to the nearest landmark": to_nearest_landmark,
        "random": lambda _, random: random.integers(len(PUSHES)),
    },
    exams=[Exam("return of an agent", 200, play=mean_returns)],
    steps=STEPS,
    settings={"lr": falling(1e-3, STEPS), "gamma": 0.9, "entropy_coeff": 0.01}
    | {"train_batch_size": 1000, "num_envs_per_env_runner": 20, "num_epochs": 4}
    | {"policies": {"agent"}, "policy_mapping_fn": lambda *_, **__: "agent"},
)
