"""A large space costs what it must, and says so. One that could never be built is refused."""

import tracemalloc

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from gymnasium.wrappers import TransformAction, TransformObservation

import zoo
from zoo.checks.feeding import subject_for
from zoo_tests.cases import Case, floats
from zoo_tests.envs import Noise
from zoo_tests.helpers import INTERFACES, STACKS, build_as, noise_config


@pytest.mark.parametrize("interface", [*INTERFACES, "tf"])
def test_a_gate_on_a_grid_of_categories(interface):
    space, gate = MultiDiscrete(np.full((84, 84), 10)), {"index": [3, 5], "above": 4}
    model = build_as(interface, "zoo_gated", space, Discrete(2), gate=gate, fcnet_hiddens=[])
    subject = subject_for(model)
    steps = subject.sample(2, 4)
    tracemalloc.start()
    chances = subject.run(steps).logits.softmax(-1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**25  # A matrix from each one-hot place to each cell would take 2**32.
    assert (chances[..., 1] > 0).equal(steps["obs"][..., 3, 5] > 4)


def test_a_wide_entry_says_what_it_needs(caplog):
    module = zoo.build("zoo_fc", Dict(user=Discrete(100_000)), Discrete(2), fcnet_hiddens=[])
    assert "'user' takes 100,000 numbers a step. That is 1.5 GiB" in caplog.text
    logits = module.forward_inference({"obs": {"user": torch.tensor([99_999])}})
    assert logits["action_dist_inputs"][0].equal(module.policy_head.weight[:, -1])


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("huge", [Discrete(10**9), MultiDiscrete([2**62] * 4)], ids=str)
@pytest.mark.parametrize("is_action", [False, True])
def test_what_could_never_be_built(build_algo, stack, huge, is_action):
    spaces = (floats(2), Dict(id=huge)) if is_action else (Dict(id=huge), Discrete(2))
    with pytest.raises(ValueError, match=r"entry 'id' would .* the limit is 8,388,608"):
        build_algo(zoo.configure(noise_config(stack, Case("", *spaces)), "zoo_fc"))


@pytest.mark.parametrize(
    ("convert", "space"),
    [
        (lambda n: np.array(np.unravel_index(n, [1000] * 3)), MultiDiscrete([1000] * 3)),
        (lambda n: np.float32([n / 1e9]), Box(0, 1, (1,))),
    ],
)
def test_the_advice_works(caplog, convert, space):
    env = Noise({"observation_space": Discrete(10**9), "action_space": Discrete(10**9)})
    env = TransformObservation(env, convert, space)
    env = TransformAction(
        env, lambda x: np.ravel_multi_index(x, [1000] * 3), MultiDiscrete([1000] * 3)
    )
    module = zoo.build("zoo_fc", env.observation_space, env.action_space)
    assert "numbers a step" not in caplog.text
    assert env.action(zoo.load(module).act(env.reset(seed=0)[0])) in env.unwrapped.action_space
