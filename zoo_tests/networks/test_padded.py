"""What `Pad` makes is a set or a graph, with no option but `points_to`."""

import numpy as np
import pytest
import tree
from gymnasium.spaces import Dict, Discrete, MultiBinary, Sequence
from ray.tune import register_env

import zoo
from zoo.wrappers import Pad
from zoo_tests.helpers import ROUTES, assert_close, base_config, small, use, weights_of
from zoo_tests.structures import run, shaken, stack
from zoo_tests.wrappers.test_pad import SPACES, Drawn

LISTS = {
    "boxes": "observation",
    "stacked boxes": "observation",
    "numbers": "observation",
    "dicts": "jobs",
    "stacked dicts": "observation",
    "tuples": "observation",
    "stacked tuples": "0",
    "repeated": "observation",
    "lists in a list": "routes",
}
GRAPHS = {"graph": "observation", "graph without edges": "net"}
CASES = [
    *((name, *case) for name in ("zoo_set", "zoo_auto") for case in LISTS.items()),
    *((name, *case) for name in ("zoo_graph", "zoo_auto") for case in GRAPHS.items()),
]


@pytest.mark.parametrize(("name", "space", "entry"), CASES)
def test_only_what_is_there_is_chosen(name, space, entry):
    plain = Drawn(SPACES[space])
    env = Pad(plain, rows=3, edges=6)
    agent = zoo.load(shaken(name, env.observation_space, Discrete(4), {"points_to": entry}))
    for seed in range(10):
        seen = plain.reset(seed=seed)[0]
        present = env.observation(seen)[0 if entry == "0" else entry]["present"]
        assert [*present, 1][agent.act(seen, explore=True)]


@pytest.mark.parametrize(
    ("name", "space", "entry"),
    [("zoo_set", "dicts", "jobs"), ("zoo_graph", "graph", "observation")],
)
@pytest.mark.parametrize("is_auto", [False, True])
def test_the_limit_changes_nothing(name, space, entry, is_auto):
    plain, outputs, modules = Drawn(SPACES[space]), [], []
    for rows in (3, 9):
        env = Pad(plain, rows=rows, edges=2 * rows)
        spaces = env.observation_space, Discrete(rows)
        modules.append(shaken("zoo_auto" if is_auto else name, *spaces, {"points_to": entry}))
        assert zoo.transfer(modules[0], modules[-1]).skipped == {}
        logits, values = run(modules[-1], stack([env.reset(seed=seed)[0] for seed in range(8)]))
        outputs.append((logits[:, :3], values))
    assert_close(*outputs)


@pytest.mark.parametrize("route", ROUTES)
def test_a_list_and_a_graph_train_together(route, build_algo):
    space = Dict(net=SPACES["graph"], **SPACES["dicts"].spaces)
    register_env("drawn", lambda _: Pad(Drawn(space), rows=3, edges=6))
    algorithm = build_algo(use(base_config(route, "drawn"), route, "zoo_auto", **small("zoo_auto")))
    before = weights_of(algorithm)
    algorithm.train()
    for key in ("actor.encoders.jobs.own.weight", "actor.encoders.net.rounds.0.along.edge.weight"):
        assert np.abs(weights_of(algorithm)[key] - before[key]).max() > 0


@pytest.mark.parametrize("has_machines", [False, True])
def test_a_mask_that_is_a_list(has_machines):
    mask, actions, options, flags = Sequence(Discrete(2)), Discrete(4), {}, [0, 1, 1]
    if has_machines:
        mask = Dict(job=mask, machine=Sequence(MultiBinary(2)))
        actions = Dict(job=actions, machine=Discrete(2))
        options = {"depends_on": {"machine": "job"}}
        flags = {"job": flags, "machine": [[1, 1], [1, 0], [0, 1]]}
    env = Pad(Drawn(Dict(action_mask=mask, jobs=SPACES["boxes"])), rows=4)
    agent = zoo.load(
        zoo.build("zoo_set", env.observation_space, actions, **options, points_to=None)
    )
    seen = {"action_mask": flags, "jobs": [[0, 0]] * 3}
    drawn = {tuple(tree.flatten(agent.act(seen, explore=True))) for _ in range(30)}
    assert drawn == ({(1, 0), (2, 1)} if has_machines else {(1,), (2,)})
