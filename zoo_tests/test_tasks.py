"""The recipes' environments are their originals, but for what they say that they change."""

import gymnasium
import numpy as np
import pytest
from minatar.gym import register_envs

from zoo.tasks.tours import Tours


def first_step(env_id, action):
    env = gymnasium.make(env_id)
    env.reset(seed=0)
    return env.step(action)


@pytest.mark.parametrize(
    ("task", "original", "action", "shown"),
    [
        ("CartPoleNoVelocity-v0", "CartPole-v1", 1, [0, 2]),
        ("PendulumNoVelocity-v0", "Pendulum-v1", np.float32([2]), [0, 1]),
    ],
)
def test_the_velocities_are_hidden(task, original, action, shown):
    hidden, full = (first_step(x, action) for x in (f"zoo.tasks:{task}", original))
    np.testing.assert_equal(hidden[0], full[0][shown])


def test_torque_is_costly():
    torque = np.float32([2])
    costly, free = (first_step(x, torque) for x in ("zoo.tasks:CostlyPendulum-v0", "Pendulum-v1"))
    assert costly[1] == pytest.approx(free[1] - 2)


def test_breakout_is_minatars_first_version():
    register_envs()
    envs = [gymnasium.make(x) for x in ("zoo.tasks:MinAtarBreakout-v0", "MinAtar/Breakout-v0")]
    np.testing.assert_equal(*(env.reset(seed=0) for env in envs))
    assert envs[0].action_space == envs[1].action_space
    for action in [1, 3] * 3:
        np.testing.assert_equal(*(env.step(action) for env in envs))


def test_the_intersection_has_its_own_cars_in_another_order():
    ours, _ = gymnasium.make("zoo.tasks:ShuffledIntersection-v0").reset(seed=0)
    table, _ = gymnasium.make("highway_env:intersection-v0").reset(seed=0)
    np.testing.assert_equal(ours["own"], table[0, 1:])
    rows = np.column_stack([ours["present"], ours["cars"]]).tolist()
    assert rows != table[1:].tolist()
    assert sorted(rows) == sorted(table[1:].tolist())


def test_a_tour_costs_its_length_with_the_way_home():
    env, order = Tours(cities=5), [3, 1, 4, 2]
    env.reset(seed=0)
    steps = [env.step(city) for city in order]
    length = abs(np.diff(env.places[[0, *order, 0]])).sum()
    assert sum(step[1] for step in steps) == pytest.approx(-length)
    assert [step[2] for step in steps] == [False, False, False, True]
    assert steps[1][0]["action_mask"].tolist() == [0, 0, 1, 0, 1]
    assert all(step[0] in env.observation_space for step in steps)


def test_a_map_looks_the_same_when_it_is_turned_and_mirrored():
    first, second = Tours(), Tours()
    for env in (first, second):
        env.reset(seed=0)
    second.places = second.places.conj() * np.exp(2j)
    np.testing.assert_allclose(*(env.step(7)[0]["cities"] for env in (first, second)), atol=1e-6)
