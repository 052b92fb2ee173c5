"""Only what RLlib or Pad made up is tidied. Any fault of the data or the weights is an error."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence
from torch import nn

import zoo
from zoo.acting.onnx import export_onnx
from zoo.checks.feeding import subject_for
from zoo.wrappers import Pad
from zoo_tests.cases import flags, floats, masked
from zoo_tests.helpers import MODES, STACKS, base_config, model_of, small
from zoo_tests.structures import shaken
from zoo_tests.wrappers.test_pad import Drawn

EMBEDDED = {"encoders": {"item": "embedding"}}


def run_with(model, key, value):
    subject = subject_for(model)
    steps = subject.sample(2, 3)
    steps["obs"][key][1, 2] = torch.as_tensor(value)
    return subject.run(steps)


@pytest.mark.parametrize("api", ["rlmodule", "modelv2", "tf"])
@pytest.mark.parametrize(
    ("space", "value", "words"),
    [
        (Discrete(5), 5, ": 5"),
        (Discrete(5), -1, ": -1"),
        (Discrete(3, start=2), 1, ": 1"),
        (MultiDiscrete([2, 9]), [2, 0], r": 2 at \[0\]"),
    ],
)
def test_an_index_out_of_range(api, space, value, words):
    model = zoo.build("zoo_fc", Dict(item=space), Discrete(2), api, fcnet_hiddens=[4])
    run_with(model, "item", np.zeros(space.shape, int))  # As RLlib pads.
    with pytest.raises(ValueError, match=f"'item' holds a value that is not in .*{words}"):
        run_with(model, "item", value)


@pytest.mark.parametrize(
    ("space", "value"), [(Discrete(100), 100), (Box(1, 9, (2,), np.int32), [3, 10])]
)
def test_an_embedded_index_out_of_range(space, value):
    module = zoo.build("zoo_auto", Dict(item=space), Discrete(2), **EMBEDDED)
    with pytest.raises(ValueError, match="'item' holds a value that is not in"):
        run_with(module, "item", value)


@pytest.mark.parametrize("value", [0, 2.5, 10])
def test_an_agent_refuses_one_too(value):
    space = Dict(item=Box(1, 9, (1,), np.int32))
    agent = zoo.load(zoo.build("zoo_auto", space, Discrete(2), **EMBEDDED))
    for seen in ({"item": [value]}, {"item": [[1], [value]]}):
        with pytest.raises(ValueError, match=f"'item' holds a value that is not in .*: {value}"):
            agent.act(seen)


def test_one_that_only_the_critic_reads():
    space = Dict(item=Discrete(5), x=floats(2))
    module = zoo.build("zoo_fc", space, Discrete(2), critic_keys=["item"])
    batch = {"obs": {"item": torch.tensor([5]), "x": torch.zeros(1, 2)}, "rewards": torch.ones(1)}
    with pytest.raises(ValueError, match="'item' holds a value that is not in"):
        module.compute_values(batch)


def test_an_absent_row_may_hold_any_index():
    space = Dict(jobs=Dict(kind=MultiDiscrete([3, 3]), size=floats(2, 1)), present=MultiBinary(2))
    module = shaken("zoo_set", space, Discrete(3), {"present": {"jobs": "present"}})
    jobs = {"kind": torch.tensor([[2, -1]]), "size": torch.zeros(1, 2, 1)}
    module.forward_inference({"obs": {"jobs": jobs, "present": torch.tensor([[1, 0]])}})
    with pytest.raises(ValueError, match=r"'jobs/kind' holds .*: -1 at \[1\]"):
        module.forward_inference({"obs": {"jobs": jobs, "present": torch.tensor([[1, 1]])}})


def test_a_mask_of_discretes():
    module = zoo.build("zoo_masked", masked(floats(1), MultiDiscrete([2, 2])), Discrete(2))
    with pytest.raises(ValueError, match="'action_mask' holds a flag that is neither 0 nor 1: 2"):
        run_with(module, "action_mask", [1, 2])


def pointing(actions=3, present=MultiBinary(3), **entries):  # noqa: B008
    space = Dict(jobs=floats(3, 2), present=present, **entries)
    return zoo.load(shaken("zoo_set", space, Discrete(actions), {"points_to": "jobs"}))


JOBS = {"jobs": np.zeros((3, 2))}


@pytest.mark.parametrize(
    ("space", "flag"),
    [(MultiBinary(3), 2), (MultiBinary(3), -1), (Box(0, 1, (3,)), 0.5), (Box(0, 1, (3,)), np.nan)],
)
def test_a_flag_of_a_row_that_is_neither_0_nor_1(space, flag):
    with pytest.raises(ValueError, match="'present' holds a"):
        pointing(present=space).act(JOBS | {"present": [1, flag, 0]})


def test_a_mask_that_allows_only_absent_rows():
    agent = pointing(action_mask=MultiBinary(3))
    assert agent.act(JOBS | {"present": [1, 1, 0], "action_mask": [0, 1, 1]}) == 1
    with pytest.raises(ValueError, match="'action_mask' allows only absent rows"):
        agent.act(JOBS | {"present": [1, 1, 0], "action_mask": [0, 0, 1]})


def test_no_row_at_all_needs_another_action():
    assert pointing(actions=4).act(JOBS | {"present": [0, 0, 0]}) == 3
    with pytest.raises(ValueError, match=r"all rows are absent \('jobs' has 0 present\)"):
        pointing().act(JOBS | {"present": [0, 0, 0]})


def listing(name, mask, actions, limits=6, **options):
    space = Dict(action_mask=mask, jobs=Sequence(floats(2)))
    env = Pad(Drawn(space), rows=limits)
    return zoo.load(zoo.build(name, env.observation_space, actions, **small(name) | options))


FLAGS, FOUR_JOBS = Sequence(Discrete(2)), {"jobs": np.zeros((4, 2))}


@pytest.mark.parametrize(
    ("name", "options", "count"),
    [
        ("zoo_set", {"points_to": "jobs"}, 2),
        ("zoo_set", {"points_to": "jobs"}, 5),
        ("zoo_masked", {}, 2),
    ],
)
def test_a_mask_list_of_another_length(name, options, count):
    agent = listing(name, FLAGS, Discrete(6), **options)
    good, bad = (FOUR_JOBS | {"action_mask": [0, 1, 0, 0, 0, 0][:n]} for n in (4, count))
    assert agent.act(good) == agent.act(good | {"action_mask": [0, 1, 0, 0, 0, 0]}) == 1
    for seen in (bad, [good, bad]):
        with pytest.raises(ValueError, match=f"list of {count} items, but 'jobs' has 4 rows"):
            agent.act(seen)


def test_a_mask_list_with_two_actions_for_each_row():
    limits = {"jobs": 6, "action_mask": 12}
    agent = listing("zoo_set", FLAGS, Discrete(12), limits, points_to="jobs", actions_per_token=2)
    assert agent.act(FOUR_JOBS | {"action_mask": [0] * 7 + [1]}) == 7
    with pytest.raises(ValueError, match=r"list of 4 items, but 'jobs' has 4 rows\. Give 8"):
        agent.act(FOUR_JOBS | {"action_mask": [1] * 4})


def test_a_mask_list_has_to_reach_a_pass():
    agent = listing("zoo_set", FLAGS, Discrete(7), {"jobs": 6, "action_mask": 7}, points_to="jobs")
    assert agent.act(FOUR_JOBS | {"action_mask": [0] * 6 + [1]}) == 6
    with pytest.raises(ValueError, match="list of 5 items, but the actions need 7"):
        agent.act(FOUR_JOBS | {"action_mask": [1] * 5})


def test_a_short_table_under_depends_on():
    mask = Dict(job=FLAGS, machine=Sequence(MultiBinary(2)))
    options = {"points_to": {"job": "jobs"}, "depends_on": {"machine": "job"}}
    agent = listing("zoo_set", mask, Dict(job=Discrete(6), machine=Discrete(2)), **options)
    flags = {"job": [0, 0, 0, 1], "machine": [[0, 1]] * 4}
    assert agent.act(FOUR_JOBS | {"action_mask": flags}) == {"job": 3, "machine": 1}
    with pytest.raises(ValueError, match="'action_mask/machine' is a list of 3 items, but 'jobs'"):
        agent.act(FOUR_JOBS | {"action_mask": flags | {"machine": [[0, 1]] * 3}})


class Shows(gymnasium.Env):
    """Starts with one observation, and goes on with another."""

    action_space = Discrete(3)

    def __init__(self, config):
        self.observation_space, self.first, self.later = config["space"], *config["values"]

    def reset(self, *, seed=None, options=None):
        return self.first, {}

    def step(self, action):
        return self.later, 0.0, False, False, {}


def showing(route, space, *values):
    return base_config(route, Shows, space=space, values=values).environment(
        disable_env_checking=True
    )


@pytest.mark.parametrize("route", [*STACKS, "tf"])
def test_sampling_refuses_an_index_out_of_range(build_algo, route):
    algorithm = build_algo(zoo.configure(showing(route, Discrete(5), 4, 5), "zoo_fc"))
    with pytest.raises(ValueError, match=r"not in Discrete\(5\): 5"):
        algorithm.train()


LIVE_STACKS = ["new"]


@pytest.mark.parametrize("stack", LIVE_STACKS)
def test_sampling_refuses_a_zero_that_is_not_rllibs_padding(build_algo, stack):
    algorithm = build_algo(zoo.configure(showing(stack, Discrete(5, start=1), 1, 0), "zoo_fc"))
    with pytest.raises(ValueError, match=r"not in Discrete\(5, start=1\): 0"):
        algorithm.train()


@pytest.mark.parametrize("stack", LIVE_STACKS)
def test_sampling_refuses_a_step_with_no_row(build_algo, stack):
    space = Dict(jobs=floats(3, 2), present=MultiBinary(3))
    steps = ({"jobs": np.zeros((3, 2), "f"), "present": np.int8([n, 0, 0])} for n in (1, 0))
    config = showing(stack, space, *steps)
    algorithm = build_algo(
        zoo.configure(config, "zoo_set", **small("zoo_set") | {"points_to": "jobs"})
    )
    with pytest.raises(ValueError, match="all rows are absent"):
        algorithm.train()


@pytest.mark.parametrize("api", ["rlmodule", "modelv2", "tf"])
@pytest.mark.parametrize("space", [masked(floats(2), flags(3)), floats(2)], ids=["mask", "none"])
@pytest.mark.parametrize("gate", [None, lambda x: np.ones(6, bool)], ids=["plain", "gated"])
def test_nan_weights(api, space, gate):
    model = zoo.build("zoo_fc", space, Discrete(3), api, fcnet_hiddens=[4], gate=gate)
    if api == "tf":
        model.variables(as_dict=True)["policy_head.bias"].assign([np.nan] * 3)
    else:
        model.policy_head.bias.detach().fill_(torch.nan)
    subject = subject_for(model)
    with pytest.raises(ValueError, match="training has diverged"):
        subject.run(subject.sample(2, 3))


@pytest.mark.parametrize("mode", MODES)
def test_nan_weights_stop_a_run_in_tensorflow(build_algo, mode):
    seen = {"action_mask": np.int8([1, 1, 0]), "observation": np.zeros(2, "f")}
    config = showing(mode, masked(floats(2), flags(3)), seen, seen)
    algorithm = build_algo(zoo.configure(config, "zoo_masked", fcnet_hiddens=[4]))
    model = model_of(algorithm)
    model.set_weights([np.full_like(array, np.nan) for array in model.get_weights()])
    with pytest.raises(ValueError, match="training has diverged"):
        algorithm.train()


def test_a_function_gate_that_reads_nan_in_tensorflow():
    model = zoo.build(
        "zoo_gated", Dict(x=floats(2)), Discrete(2), "tf", gate=lambda x: x["x"][:, 0] > 0
    )
    with pytest.raises(ValueError, match="The gate reads NaN in 'x'"):
        run_with(model, "x", [np.nan, 0])


class Direction(nn.Linear):
    def forward(self, x):
        return super().forward(x["observation"] / x["observation"].norm(dim=-1, keepdim=True))


def test_a_mask_hides_a_nan_only_in_a_row_that_rllib_made_up(own_registry):
    zoo.register("mine", type("Mine", (zoo.Network,), {"make_actor": lambda *_: Direction(2, 4)}))
    module = zoo.build("mine", masked(floats(2), flags(2)), Discrete(2))

    def logits(mask):
        seen = {"observation": torch.zeros(1, 2), "action_mask": torch.tensor([mask])}
        return module.forward_inference({"obs": seen})["action_dist_inputs"]

    assert logits([0, 0]).isfinite().all()
    with pytest.raises(ValueError, match="output is not finite, though its weights are"):
        logits([1, 0])


def test_an_onnx_file_gives_nan_where_torch_raises(tmp_path):
    space = Dict(
        action_mask=flags(3),
        alarm=floats(1),
        item=Discrete(4),
        queued=Box(0, 2**40, (1,), np.int64),
    )

    def gate(seen):
        return (seen["alarm"][:, 0] > 0) | (seen["queued"][:, 0] > 10**9)

    agent = zoo.load(zoo.build("zoo_gated", space, Discrete(3), gate=gate, fcnet_hiddens=[4]))
    export_onnx(agent._actor, tmp_path / "policy.onnx")
    feed = {
        "obs/action_mask": np.int8([[1, 1, 0]] * 4 + [[1, 2, 0], [1, 1, 0]]),
        "obs/alarm": np.float32([[0], [0], [np.nan], [1], [1], [np.nan]]),
        "obs/item": np.int64([3, 3, 0, 4, 0, 0]),
        "obs/queued": np.int64([[10**9], [10**9 + 1], [0], [0], [0], [2 * 10**9]]),
    }
    [logits] = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(["logits"], feed)
    assert (logits[:2, 1] > -1e8).tolist() == [False, True]
    assert np.isnan(logits).all(axis=1).tolist() == [False, False, True, True, True, True]
