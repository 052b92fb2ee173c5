"""Every model trains on a CUDA learner, and seldom makes the host wait for it."""

import numpy as np
import pytest
import torch
import tree
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.core.learner.torch import torch_learner

import zoo
from zoo.checks.feeding import subject_for
from zoo.core.normalizer import RunningStatistics
from zoo.registry import torch_models
from zoo_tests.cases import Case, flags, floats, pixels
from zoo_tests.envs import Noise
from zoo_tests.helpers import (
    assert_trained,
    in_turn,
    model_cases,
    noise_config,
    small,
    trained_model_of,
    weights_of,
)
from zoo_tests.rllib.test_algorithms import replaying
from zoo_tests.runs import remembering

from .pretend_gpu import GPU, PretendGPU, is_on_gpu

SPACE = Dict(
    {
        "action_mask": flags(3),
        "load": Box(-1, 1, (2,), np.float64),
        "phase": Discrete(3, start=1),
        "view": pixels(4, 4, 3),
    }
)
ACTIONS = Tuple([Discrete(3), floats(2)])
LIMITS = torch.tensor([0.5, 0.3])  # On the CPU, as a user's constant would be.


def over_a_limit(observation):
    assert observation["load"].dtype == torch.float32
    return (observation["load"] > LIMITS).any(dim=1)


GATES = {"none": None, "threshold": {"key": "phase", "above": 1}, "function": over_a_limit}


def options_for(name, gate):
    options = small(name) | remembering(name)
    if "channels" in options:  # A second stage would have one pixel, and may get no gradient.
        options["channels"] = [8]
    gate = GATES[gate] or options.get("gate")
    return options | ({"gate": gate, "idle_action": (0, [0, 0])} if gate else {})


@pytest.fixture
def gpu(monkeypatch, ray_cluster):
    monkeypatch.setattr(torch_learner, "get_device", lambda *_: GPU)
    with PretendGPU() as device:
        yield device


def assert_trains_there(algorithm):
    before = weights_of(algorithm)
    algorithm.train()
    assert all(map(is_on_gpu, trained_model_of(algorithm).parameters()))
    return before, weights_of(algorithm)


@pytest.mark.parametrize(("name", "gate"), in_turn(torch_models(), GATES))
def test_ppo(gpu, build_algo, name, gate):
    config = noise_config("new", Case(name, SPACE, ACTIONS), strict=False).training(num_epochs=1)
    algorithm = build_algo(zoo.configure(config, name, **options_for(name, gate)))
    assert_trained(*assert_trains_there(algorithm))


@pytest.mark.parametrize("algorithm", [DQNConfig, SACConfig])
def test_off_policy(gpu, build_algo, algorithm):
    config = replaying(algorithm, Noise, observation_space=SPACE, action_space=Discrete(3))
    config.reporting(min_sample_timesteps_per_iteration=40)
    before, after = assert_trains_there(build_algo(zoo.configure(config, "zoo_masked")))
    assert not np.array_equal(before["policy_head.weight"], after["policy_head.weight"])


def test_gradients_pass_through_a_frozen_lstm(gpu, build_algo):
    config = noise_config("new", Case("", SPACE, ACTIONS)).training(num_epochs=1)
    algorithm = build_algo(zoo.configure(config, "zoo_lstm", freeze="*.lstm", **small("zoo_lstm")))
    before, after = assert_trains_there(algorithm)
    assert all(np.array_equal(before[key], after[key]) == (".lstm." in key) for key in before)


@pytest.mark.parametrize(("name", "interface", "gate"), model_cases(["rlmodule", "modelv2"], GATES))
def test_waits_and_uploads_in_a_pass(name, interface, gate):
    subject = subject_for(zoo.build(name, SPACE, ACTIONS, interface, **options_for(name, gate)))
    batches = [subject.batch(subject.sample(*size)) for size in [(4, 4), (4, 4), (12, 16)]]
    for layer in subject.model.modules():
        if isinstance(layer, RunningStatistics):  # Only until it has some does it wait to look.
            layer.count += 1
    counts, forward = [], getattr(subject.model, "forward_train", subject.model)
    with PretendGPU() as gpu:
        subject.model.to(GPU)
        for batch in batches:
            gpu.waits.clear(), gpu.uploads.clear()
            forward(tree.map_structure(lambda x: x.to(GPU), dict(batch)))
            counts.append((dict(gpu.waits), dict(gpu.uploads)))
    _, (waits, uploads), larger = counts
    assert (waits, uploads) == larger
    # A function gate reads each entry on the host, and its answer goes back.
    is_function = callable(subject.model.zoo_policy.network.options.gate)
    assert 0 < sum(waits.values()) <= 5 + is_function * len(SPACE), waits
    assert sum(uploads.values()) == is_function, uploads
