"""`zoo.imitate`."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence, Tuple

import zoo
from zoo_tests.envs import Noise
from zoo_tests.helpers import run_python

VECTOR = Box(-1, 1, (3,))
PLAIN = VECTOR, Discrete(3)
MASKED = Dict(x=VECTOR, action_mask=MultiBinary(3))
ROWS = np.random.default_rng(0).uniform(-1, 1, (600, 3)).astype(np.float32)
CHOICES = ROWS.argmax(1)


def env_with(observations, actions):
    return Noise({"observation_space": observations, "action_space": actions})


def clone_of(observations, actions, spaces=PLAIN, model="zoo_fc", **settings):
    settings = {"max_epochs": 1} | settings
    return zoo.imitate(model, observations, actions, env=env_with(*spaces), **settings)


def recorded(name, expert, steps):
    env, observations, actions = gymnasium.make(name), [], []
    observation, _ = env.reset(seed=0)
    for _ in range(steps):
        observations.append(observation)
        actions.append(expert(observation))
        observation, _, *ends, _ = env.step(actions[-1])
        observation = env.reset()[0] if any(ends) else observation
    return observations, actions


@pytest.mark.slow
def test_cartpoles_clone_balances_and_says_how_well_it_fits(capsys):
    examples = recorded("CartPole-v1", lambda x: int(x @ [0.1, 0.5, 10, 2] > 0), 3000)
    clone = zoo.imitate("zoo_fc", *examples, env="CartPole-v1")
    assert zoo.evaluate(clone, "CartPole-v1", 3).mean > 450
    assert "On 300 held-out steps, the clone makes the same choice in 9" in capsys.readouterr().err
    with pytest.raises(ValueError, match="no trained critic"):
        clone.value(examples[0][0])


def test_ppo_keeps_what_a_clone_knows(build_algo):
    examples = recorded("Pendulum-v1", zoo.load("pendulum").act, 3000)
    clone = zoo.imitate("zoo_auto", *examples, env="Pendulum-v1", max_epochs=30)
    algorithm = build_algo(zoo.make_config("Pendulum-v1", weights=clone).debugging(seed=0))
    np.testing.assert_allclose(
        zoo.load(algorithm).act(examples[0]), clone.act(examples[0]), atol=1e-5
    )
    for _ in range(4):
        algorithm.train()
    assert zoo.evaluate(algorithm, "Pendulum-v1", 4).mean > -400  # Random play gets -1200.


@pytest.mark.slow
def test_it_needs_no_ray():
    code = """import sys, zoo
clone = zoo.imitate("zoo_auto", [[0] * 4, [1] * 4], [0, 1], env="CartPole-v1", max_epochs=1)
zoo.diagnose(clone, "CartPole-v1", 1)
assert "ray" not in sys.modules"""
    run_python("-c", code)


def test_every_kind_of_action_comes_out_in_the_environments_units():
    space = Dict(
        choice=Discrete(3, start=-1),
        switches=MultiBinary(2),
        grid=MultiDiscrete([[2, 2]]),
        count=Box(10, 11, (), np.int64),
        force=Box(100, 300, (1, 1)),
    )
    signs = (ROWS > 0).astype(int)
    actions = {
        "choice": CHOICES - 1,
        "switches": signs[:, :2],
        "grid": signs[:, None, 1:],
        "count": 10 + signs[:, 0],
        "force": 200 + 90 * ROWS[:, :1, None],
    }
    found = clone_of(ROWS, actions, (VECTOR, space), max_epochs=8).act(ROWS)
    assert np.abs(found.pop("force") - actions["force"]).mean() < 5
    assert all((found[key] == actions[key]).mean() > 0.93 for key in found)


def test_a_memory_learns_from_episodes_that_are_longer_than_its_sequences():
    cues = np.random.default_rng(0).integers(2, size=40)
    observations = [[cue] + [2] * (3 + index % 3) for index, cue in enumerate(cues)]
    actions = [[cue] * len(steps) for cue, steps in zip(cues, observations, strict=True)]
    settings = {"max_epochs": 4, "max_seq_len": 3, "lstm_cell_size": 8, "lr": 0.02}
    clone = clone_of(observations, actions, (Discrete(3), Discrete(2)), "zoo_gru", **settings)
    for cue in (0, 1):
        clone.reset()
        assert [clone.act(x) for x in (cue, 2, 2, 2, 2)] == [cue] * 5


def test_the_previous_action_is_the_one_that_the_agent_will_read():
    actions = [[1, 0, 1, 0, 1, 0]] * 10
    settings = {"max_epochs": 3, "lstm_use_prev_action": True, "lstm_cell_size": 8, "lr": 0.02}
    clone = clone_of([[0] * 6] * 10, actions, (Discrete(1), Discrete(2)), "zoo_lstm", **settings)
    assert [clone.act(0) for _ in range(6)] == actions[0]


def test_lists_are_padded_and_pointed_at():
    space = Dict(jobs=Sequence(Box(-1, 1, (1,)), stack=True))
    lists = [{"jobs": row[: 2 + index % 2, None]} for index, row in enumerate(ROWS[:200])]
    actions = [x["jobs"].argmax() for x in lists]
    env = zoo.wrappers.Pad(env_with(space, Discrete(3)), rows=3)
    options = {"points_to": "jobs", "width": 8, "depth": 0, "max_epochs": 4}
    clone = zoo.imitate("zoo_set", lists, actions, env=env, **options)
    assert (clone.act(lists) == actions).mean() > 0.9


@pytest.mark.parametrize(
    "form",
    [
        lambda x, y: (x.tolist(), y.tolist()),
        lambda x, y: (iter(x), y[:, None].astype(float)),
        lambda x, y: ([x[:70], x[70:]], [y[:70], y[70:]]),
        lambda x, y: (x.reshape(6, 100, 3), y.reshape(6, 100)),
    ],
)
def test_other_forms_give_the_same_clone(form):
    expected = clone_of(ROWS, CHOICES).probabilities(ROWS)
    np.testing.assert_array_equal(clone_of(*form(ROWS, CHOICES)).probabilities(ROWS), expected)


def with_row(array, value, row=7):
    changed = np.array(array, float)
    changed[row] = value
    return changed


_MASKS = {"x": ROWS, "action_mask": with_row(np.ones((600, 3)), np.arange(3) != CHOICES[7])}
_PAIRS = Tuple([Discrete(3)] * 2), Discrete(3)
_FORCES = (VECTOR, Box(-1, 1, (3,)))


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        ((ROWS, CHOICES[:-1]), {}, "Row 599 has no action"),
        ((ROWS, with_row(CHOICES, 3)), {}, r"Row 7, among the actions.*Discrete\(3\)"),
        ((ROWS, with_row(ROWS, 1.5), _FORCES), {}, r"Row 7 has the action \[1.5"),
        ((ROWS, with_row(ROWS, np.nan), _FORCES), {}, "Row 7 has the action"),
        ((with_row(ROWS, np.nan), CHOICES), {}, "Row 7: .*NaN"),
        (([*ROWS[:7], [0, 0], *ROWS[8:]], CHOICES), {}, "Row 7, among the observations"),
        ((_MASKS, CHOICES, (MASKED, Discrete(3))), {}, "Row 7 has an action that is forbidden"),
        (([ROWS[:5], ROWS[:9]], [CHOICES[:5], CHOICES[:8]]), {}, "Row 8 of episode 1 has no"),
        (([ROWS[:5], ROWS[:9]], [CHOICES[:5]]), {}, "for 2 episodes, and actions for 1"),
        ((ROWS, CHOICES), {"memory": "gru"}, "learns from episodes"),
        ((ROWS, CHOICES), {"gate": {"above": 0.5}}, "forbidden there"),
        ((with_row(ROWS, 100), CHOICES), {}, "Row 7 has the number 100 in 'observation'"),
        (
            (ROWS / 2 + 0.5, CHOICES, (Box(0, 255, (3,), np.uint8), Discrete(3))),
            {},
            "Row 0 has the",
        ),
        (((CHOICES, with_row(CHOICES, 9)), CHOICES, _PAIRS), {}, "Row 7, among the observations"),
        (([with_row(CHOICES, 9, 0)], [CHOICES], (Discrete(3),) * 2), {}, "Row 0 of episode 0, am"),
        (([], []), {}, "are empty"),
        ((ROWS[:1], CHOICES[:1]), {}, "at least two steps"),
        ((ROWS, CHOICES), {"held_out": 10}, "between 0 and 1"),
        ((ROWS, CHOICES), {"fcnet_hidden": [8]}, "fcnet_hiddens"),
    ],
)
def test_bad_input_is_named(arguments, settings, message):
    with pytest.raises(ValueError, match=message):
        clone_of(*arguments, **settings)
