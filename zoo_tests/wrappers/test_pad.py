import copy
import inspect
import pickle

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import (
    Box,
    Dict,
    Discrete,
    Graph,
    GraphInstance,
    MultiBinary,
    MultiDiscrete,
    OneOf,
    Sequence,
    Tuple,
)
from ray.rllib.utils.spaces.repeated import Repeated
from ray.tune import register_env

import zoo
from zoo.wrappers import CentralState, Pad
from zoo_tests.cases import floats
from zoo_tests.helpers import ROUTES, assert_trained, base_config, use, weights_of

from .games import FORMS, Relay, episode

JOB = Dict(
    flags=MultiBinary(2),
    kind=Discrete(3, start=2),
    needs=MultiDiscrete([2, 3], start=[1, 0]),
    pair=Tuple([Box(1, 2, (2,)), Box(-5, -1, (), np.int32)]),
)
PAIR = Tuple([floats(2), floats(2)])
SPACES = {
    "boxes": Sequence(floats(2)),
    "stacked boxes": Sequence(floats(2), stack=True),
    "numbers": Sequence(Discrete(3)),
    "dicts": Dict(jobs=Sequence(JOB), room=floats(1)),
    "stacked dicts": Sequence(JOB, stack=True),
    "tuples": Sequence(PAIR),
    "stacked tuples": Tuple([Sequence(PAIR, stack=True), Discrete(2)]),
    "repeated": Repeated(Dict(items=Repeated(Discrete(2), 2), status=floats(1)), 3),
    "graph": Graph(floats(2), Discrete(3)),
    "graph without edges": Dict(net=Graph(Discrete(3), None)),
    "graphs in a list": Dict(nets=Sequence(Graph(floats(1), floats(2)))),
    "lists in a list": Dict(routes=Sequence(Sequence(floats(1), stack=True))),
}
NET = Dict(net=Graph(floats(1), floats(1)))


def draw(space, rng):
    """Like `sample`, but with at most three rows, and now and then none."""
    if isinstance(space, Dict):
        return {key: draw(child, rng) for key, child in space.items()}
    if isinstance(space, Tuple):
        return tuple(draw(child, rng) for child in space)
    if isinstance(space, Repeated):
        return [draw(space.child_space, rng) for _ in range(rng.integers(space.max_len + 1))]
    if isinstance(space, Sequence) and not space.stack:
        return tuple(draw(space.feature_space, rng) for _ in range(rng.integers(4)))
    space.seed(int(rng.integers(2**31)))
    if isinstance(space, Graph):
        return space.sample(num_nodes=int(rng.integers(1, 4)))
    return space.sample((rng.integers(1, 4), None) if isinstance(space, Sequence) else None)


class Drawn(gymnasium.Env):
    action_space = Discrete(2)

    def __init__(self, space):
        self.observation_space = copy.deepcopy(space)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        ends = bool(self.np_random.random() < 0.1)
        return draw(self.observation_space, self.np_random), float(action), ends, False, {}


def pad(space, value, **limits):
    env = Pad(Drawn(space), **limits)
    padded = env.observation(value)
    assert padded in env.observation_space
    return padded


def graph(nodes, edges, links):
    return {"net": GraphInstance(np.ones((nodes, 1), np.float32), edges, links)}


def agent_for(env):
    return zoo.load(zoo.build("zoo_fc", env.observation_space, floats(2), fcnet_hiddens=[8]))


def test_the_form_of_a_list():
    env = Pad(Drawn(Sequence(Dict(kind=Discrete(3, start=2), size=Box(1, 2, (1,))))), rows=2)
    rows = Dict(kind=MultiDiscrete([3, 3], start=[2, 2]), size=Box(0, 2, (2, 1)))
    assert env.observation_space == Dict(observation=Dict(present=MultiBinary(2), rows=rows))
    np.testing.assert_equal(
        env.observation(({"kind": 4, "size": [1.5]},)),
        {"observation": {"present": [1, 0], "rows": {"kind": [4, 2], "size": [[1.5], [0]]}}},
    )


def test_the_form_of_a_graph():
    expected = {
        "edge_links": [[1, 0], [0, 0]],
        "edge_present": [1, 0],
        "edges": [[0.5], [0]],
        "nodes": [[1], [1], [0]],
        "present": [1, 1, 0],
    }
    padded = pad(NET, graph(2, [[0.5]], [[1, 0]]), rows=3, edges=2)["net"]
    assert [*padded] == [*expected]
    np.testing.assert_equal(padded, expected)
    assert not pad(NET, graph(0, None, None))["net"]["edge_present"].any()

    del expected["edges"]
    plain = Dict(net=Graph(floats(1), None))
    np.testing.assert_equal(pad(plain, graph(2, None, [[1, 0]]), rows=3, edges=2)["net"], expected)


def test_limits_by_entry():
    space = Dict(a=Sequence(Sequence(Discrete(2))), b=Repeated(floats(1), 2), c=Sequence(floats(1)))
    padded = pad(space, {"a": ((1,), (), (0, 1)), "b": [], "c": ()}, rows={"a": 4, "a/rows": 2})
    assert padded["a"]["present"].tolist() == [1, 1, 1, 0]
    assert padded["a"]["rows"]["present"].tolist() == [[1, 0], [0, 0], [1, 1], [0, 0]]
    assert padded["a"]["rows"]["rows"].tolist() == [[1, 0], [0, 0], [0, 1], [0, 0]]
    assert [len(padded[key]["present"]) for key in "bc"] == [2, 32]


@pytest.mark.parametrize("name", SPACES)
def test_an_agent_takes_either_form(name):
    env, rng = Pad(Drawn(SPACES[name]), rows=3, edges=6), np.random.default_rng(0)
    agent, raw = agent_for(env), [draw(SPACES[name], rng) for _ in range(12)]
    padded = [env.observation(observation) for observation in raw]
    assert all(observation in env.observation_space for observation in padded)
    expected = agent.act(padded)
    np.testing.assert_allclose([agent.act(x) for x in raw], expected, atol=1e-6)
    for size in (1, 2, 12):
        np.testing.assert_allclose(agent.act(raw[:size]), expected[:size], atol=1e-6, strict=True)


def test_an_agents_other_inputs():
    agent = agent_for(Pad(Drawn(Dict(jobs=Sequence(floats(2)), room=floats(1))), rows=2))
    one = {"jobs": torch.ones(1, 2, requires_grad=True), "room": [0]}
    by_entry = {"jobs": [[[1, 1]], []], "room": [[0], [0]]}
    np.testing.assert_allclose(agent.act(by_entry)[0], agent.act(one), atol=1e-6)
    with pytest.raises(ValueError, match="'jobs' has 3 rows, and its limit is 2"):
        agent.act(one | {"jobs": np.ones((3, 2))})


@pytest.mark.parametrize(
    ("space", "value", "words"),
    [
        (Sequence(Discrete(2)), (0, 0, 0), r"'observation' has 3 rows.*rows=\{'observation': 3\}"),
        (Sequence(Sequence(Discrete(2))), ((0, 0, 0),), "'observation/rows' has 3 rows"),
        (Repeated(Discrete(2), 9), [0, 0, 0], "has 3 rows"),
        (NET, graph(3, None, None), "'net' has 3 rows"),
        (NET, graph(2, [[0]] * 3, [[0, 1]] * 3), r"'net' has 3 edges.*edges=\{'net': 3\}"),
        (NET, graph(1, [[0]], [[0, 1]]), "has 1 nodes, but a link names node 1"),
        (NET, graph(1, [[0]], [[0, -1]]), "names node -1"),
        (NET, graph(1, None, [[0, 0]]), "1 edge_links and 0 edges"),
        (NET, {"net": {"nodes": []}}, "takes a gymnasium.spaces.GraphInstance"),
        (Dict(net=Graph(floats(1), None)), graph(1, [[0]], [[0, 0]]), "an edge_space"),
        (Sequence(floats(2)), ([0], [0]), r"of the shape \[2\]"),
        (Sequence(floats(2)), ([0, 0], [0]), r"of the shape \[2\], and one is \[0\]"),
        (Sequence(Discrete(2)), (0.5,), "holds 0.5"),
        (Sequence(JOB), ({},), "Cannot read the rows of 'observation'"),
        (Sequence(PAIR, stack=True), (np.ones((1, 2)), np.ones((2, 2))), "one number of rows"),
    ],
)
def test_bad_observations(space, value, words):
    with pytest.raises(ValueError, match=words):
        pad(space, value, rows=2, edges=2)


@pytest.mark.parametrize(
    ("space", "limits", "words"),
    [
        (NET, {"rows": 0}, "rows must be a whole number"),
        (NET, {"edges": {"net": 2.5}}, "edges must be a whole number"),
        (NET, {"rows": {"nett": 2}}, "Did you mean 'net'"),
        (Sequence(floats(1)), {"edges": {"observation": 2}}, "no entry with edges"),
        (Sequence(OneOf([Discrete(2)])), {}, "'observation/rows' is a OneOf space"),
    ],
)
def test_bad_arguments(space, limits, words):
    with pytest.raises(ValueError, match=words):
        Pad(Drawn(space), **limits)


@pytest.mark.parametrize("name", ["boxes", "repeated", "graph"])
def test_the_refusal_names_pad(name):
    with pytest.raises(ValueError, match=r"zoo\.wrappers\.Pad"):
        zoo.build("zoo_fc", SPACES[name], Discrete(2))


def test_it_is_an_ordinary_wrapper(caplog):
    class Own(Pad):
        def __init__(self, config):
            super().__init__(config["env"], rows=3)

    env = Pad(Drawn(NET), rows=3)
    for other in (pickle.loads(pickle.dumps(env)), Own(config={"env": Drawn(NET)})):
        np.testing.assert_equal(other.reset(seed=0), env.reset(seed=0))
    assert [*inspect.signature(Pad).parameters] == ["env", "rows", "edges", "words"]
    with pytest.raises(TypeError, match=r"call Pad\(game\)"):
        Own({"env": Relay()})
    gymnasium.make(Pad(gymnasium.make("CartPole-v1")).spec)
    assert "leave out Pad" in caplog.text


class Listing(Relay):
    def __init__(self):
        super().__init__()
        self.observation_spaces["b"] = Sequence(Discrete(2))

    def see(self, agent):
        return (1,) * self.time if agent == "b" else super().see(agent)


@pytest.mark.parametrize("form", FORMS)
def test_a_game(form):
    steps = episode(
        FORMS[form](lambda game: CentralState(Pad(game, rows={"observation": 3})), Listing())
    )
    last = [seen["b"] for seen in steps if "b" in seen][-1]
    assert last["observation"]["present"].tolist() == [1, 1, 0]


@pytest.mark.parametrize("route", ROUTES)
def test_training(route, build_algo):
    space = Dict({name: SPACES[name] for name in ("dicts", "repeated", "graph")})
    register_env("drawn", lambda _: Pad(Drawn(space), rows=3, edges=6))
    algorithm = build_algo(use(base_config(route, "drawn"), route, "zoo_fc", fcnet_hiddens=[8]))
    before = weights_of(algorithm)
    algorithm.train()
    assert_trained(before, weights_of(algorithm))
    assert zoo.load(algorithm).act(Drawn(space).reset(seed=0)[0]) in Discrete(2)
