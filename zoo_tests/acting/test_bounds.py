"""Where RLlib scales or clips an action, the agent's is the same, and lies in its space."""

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box
from ray.rllib.utils.spaces.space_utils import clip_action, unsquash_action

import zoo
from zoo.acting.actor import Actor
from zoo.acting.agent import Agent
from zoo.acting.onnx import export_onnx
from zoo.rllib.policies.actors import selector_for
from zoo.weights.snapshot import Preprocessing
from zoo_tests.cases import floats

MEANS = np.float32([-1e30, -3, -1, -0.99999994, -0.3, 0, 0.7, 0.99999994, 1, 3, 1e30])
LARGEST = float(np.finfo(np.float32).max)
BOUNDS = [
    (-0.1, 0.1, np.float64),
    (0.1, 0.1, np.float64),
    (1e9 + 0.25, 1e9 + 1, np.float64),
    (-1e300, 1e300, np.float64),
    (1e-60, 1e-50, np.float64),
    (-0.1, 0.7, np.float32),
    (-LARGEST, LARGEST, np.float32),
]
ONLY_CLIPPED = [(-0.1, 0.1, np.float16), (0.1, np.inf, np.float64)]


def actor_for(low, high, dtype, scales):
    space = Box(low, high, MEANS.shape, dtype)
    module = zoo.build("zoo_fc", floats(1), space, fcnet_hiddens=[2])
    module.policy_head.weight.detach().zero_()
    module.policy_head.bias.detach()[: len(MEANS)] = torch.tensor(MEANS)
    handling = Preprocessing(floats(1), normalize_actions=scales, clip_actions=not scales)
    return Actor(selector_for(module), handling, space)


@pytest.mark.parametrize(
    ("bounds", "scales"),
    [*((b, True) for b in BOUNDS), *((b, False) for b in BOUNDS + ONLY_CLIPPED)],
    ids=str,
)
def test_an_action_is_in_its_space(bounds, scales):
    agent = Agent(actor_for(*bounds, scales))
    space, action = agent.action_space, agent.act([0])
    assert action in space
    assert all(row in space for row in agent.act(np.zeros((20, 1)), explore=True))
    with np.errstate(all="ignore"):
        theirs = (unsquash_action if scales else clip_action)(MEANS, space)
    # RLlib's own arithmetic gives NaN at the lower end of an infinite width.
    theirs = np.where(np.isnan(theirs), space.low, theirs).astype(space.dtype)
    np.testing.assert_allclose(action, theirs, rtol=1e-6)


@pytest.mark.parametrize(("bounds", "dtype"), [(BOUNDS[0], np.float32), (BOUNDS[2], np.float64)])
def test_so_is_an_exported_one(tmp_path, bounds, dtype):
    actor = actor_for(*bounds, scales=True)
    export_onnx(actor, tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    [[action]] = session.run(["action"], {"obs": np.zeros((1, 1), np.float32)})
    assert action.dtype == dtype
    assert action in actor.action_space
    np.testing.assert_allclose(action, Agent(actor).act([0]), rtol=1e-6, atol=1e-8)
