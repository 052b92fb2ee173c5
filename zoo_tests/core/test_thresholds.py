"""A gate opens exactly at its threshold, on real rows only, or the threshold is refused."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, Sequence

import zoo
from zoo.checks.feeding import subject_for
from zoo.wrappers import Pad, SkipIdle
from zoo_tests.cases import floats
from zoo_tests.helpers import base_config, build_as
from zoo_tests.structures import shaken, table
from zoo_tests.wrappers.test_pad import Drawn

BILLION = 10**9


def counter(dtype):
    return Dict(queued=Box(0, 2**62, (1,), dtype))


def opens(model, observation):
    """For each step of one episode."""
    subject = subject_for(model)
    steps = subject.sample(1, len(next(iter(observation.values()))))
    for path, values in observation.items():
        *folders, key = path.split("/")
        entry = steps["obs"][folders[0]] if folders else steps["obs"]
        entry[key] = torch.as_tensor(values)[None]
    return (subject.run(steps).logits[0, :, 1] > -1e8).tolist()


@pytest.mark.parametrize("api", ["rlmodule", "modelv2", "tf"])
@pytest.mark.parametrize("above", [BILLION, BILLION + 0.5, 2**60 + 1])
def test_whole_numbers(api, above):
    gate = {"key": "queued", "above": above}
    model = zoo.build("zoo_gated", counter(np.int64), Discrete(2), api, gate=gate)
    values = [[int(above) + step] for step in (-1, 0, 1, 2)]
    assert opens(model, {"queued": values}) == [False, False, True, True]


def test_a_float32_just_above_a_threshold_that_rounds_up_to_it():
    module = zoo.build("zoo_gated", Box(0, 1e9, (1,)), Discrete(2), gate={"above": 2**24 + 3})
    logits = module.forward_inference({"obs": torch.tensor([[2.0**24 + 2], [2**24 + 4]])})
    assert (logits["action_dist_inputs"][:, 1] > -1e8).tolist() == [False, True]


def test_a_large_threshold_is_refused_where_rllib_rounds():
    gate = {"key": "queued", "above": BILLION}
    with pytest.raises(ValueError, match="RLlib rounds float64 to float32"):
        zoo.build("zoo_gated", counter(np.float64), Discrete(2), gate=gate)
    config = base_config("new", Scripted, dtype=np.float64, values=[0, 1])
    with pytest.raises(ValueError, match="RLlib rounds float64 to float32"):
        zoo.configure(config, "zoo_gated", gate=gate)
    model = build_as("preprocessed", "zoo_gated", counter(np.int64), Discrete(2), gate=gate)
    with pytest.raises(ValueError, match=r"reaches the model as float32.*zoo\.configure"):
        opens(model, {"queued": [[BILLION + 1]]})


class Scripted(gymnasium.Env):
    """Shows its values in turn, and notes the action that each one gets."""

    action_space = Discrete(50)

    def __init__(self, config):
        self.observation_space, self.values = counter(config["dtype"]), config["values"]

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        return self.observe(), 1.0, self.time == len(self.values) - 1, False, {}

    def observe(self):
        return {
            "queued": np.array([self.values[self.time]], self.observation_space["queued"].dtype)
        }


@pytest.mark.parametrize(("dtype", "step"), [(np.int64, 1), (np.float64, 1e-3)])
def test_skip_idle(dtype, step):
    env = Scripted({"dtype": dtype, "values": [BILLION - 1, BILLION, BILLION + step, 2 * BILLION]})
    _, info = SkipIdle(env, {"key": "queued", "above": BILLION}).reset()
    assert info["idle_steps"] == 2


@pytest.mark.parametrize("gate", [{"key": "queued", "above": 5}, lambda x: x["queued"][:, 0] > 5])
def test_skip_idle_does_not_skip_nan(gate):
    env = SkipIdle(Scripted({"dtype": np.float32, "values": [1, np.nan, 9, 9]}), gate)
    with pytest.raises(ValueError, match="The gate reads NaN in 'queued'"):
        env.reset()


@pytest.mark.parametrize("route", ["new", "old"])
def test_the_sampler_keeps_whole_numbers_whole(build_algo, route):
    config = base_config(route, Scripted, dtype=np.int64, values=[BILLION, BILLION + 1] * 4)
    zoo.configure(config, "zoo_gated", gate={"key": "queued", "above": BILLION}, fcnet_hiddens=[4])
    algorithm = build_algo(config)
    samples = algorithm.env_runner.sample()
    if route == "new":
        seen = np.concatenate([x.get_observations()["queued"][:-1, 0] for x in samples])
        actions = np.concatenate([x.get_actions() for x in samples])
    else:
        steps = samples.as_multi_agent()["default_policy"]
        seen, actions = steps["obs"]["queued"][:, 0], steps["actions"]
    assert not actions[seen == BILLION].any()
    assert actions[seen == BILLION + 1].any()
    # A learner that took a decision for an idle step would find a KL near a billion.
    result = algorithm.train()
    if route == "new":
        assert result["learners"]["default_policy"]["mean_kl_loss"] < 1
    else:
        assert result["info"]["learner"]["default_policy"]["learner_stats"]["kl"] < 1


@pytest.mark.parametrize("api", ["rlmodule", "preprocessed", "tf"])
@pytest.mark.parametrize(
    ("item", "above", "rows"),
    [
        (Box(-9, 9, ()), -1, [[-5.0, 0], [-5, 0]]),
        (Discrete(3), 1, [[0, 2], [0, 2]]),
    ],
)
def test_an_absent_row_does_not_open_it(api, item, above, rows):
    space = Pad(Drawn(Dict(jobs=Sequence(item))), rows=2).observation_space
    model = build_as(
        api, "zoo_gated", space, Discrete(2), gate={"key": "jobs/rows", "above": above}
    )
    assert opens(model, {"jobs/rows": rows, "jobs/present": [[1, 0], [1, 1]]}) == [False, True]


def test_nor_does_one_of_a_table_with_flags():
    options = {"present": "flags", "gate": {"key": "jobs", "above": 0.5}}
    module = shaken("zoo_set", Dict({**table(2), "room": floats(2)}), Discrete(3), options)
    jobs = [[[0.0, 0, 0], [1, 1, 1]]] * 2
    assert opens(module, {"jobs": jobs, "flags": [[1, 0], [1, 1]]}) == [False, True]
