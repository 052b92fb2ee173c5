"""RLlib's own attention network exports, and its file plays as the agent does."""

import json

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from ray.rllib.algorithms.ppo.ppo_torch_policy import PPOTorchPolicy
from torch.distributions import Distribution

import zoo
from zoo.cli import main
from zoo_tests.helpers import base_config
from zoo_tests.older_ray.installed import since

ATTENTION = {
    "use_attention": True,
    "attention_dim": 8,
    "attention_head_dim": 4,
    "attention_memory_inference": 3,
    "attention_memory_training": 3,
    "attention_use_n_prev_actions": 2,
    "attention_use_n_prev_rewards": 2,
    "fcnet_hiddens": [8],
    "max_seq_len": 4,
}


@pytest.mark.one_in(2)
@since("2.54", "its attention layers cannot be exported.")
@pytest.mark.slow
def test_attention_with_discrete_actions(tmp_path, monkeypatch):
    # As in a new process. Compiling anything switches this off for good.
    monkeypatch.setattr(Distribution, "_validate_args", True)
    env, file = gymnasium.make("CartPole-v1"), tmp_path / "policy.onnx"
    config = base_config("old").training(model=ATTENTION).to_dict()
    torch.manual_seed(0)
    policy = PPOTorchPolicy(env.observation_space, env.action_space, config)
    for parameter in policy.model.parameters():  # So that the action depends on the memory.
        parameter.data += torch.randn_like(parameter)
    policy.export_checkpoint(str(tmp_path / "run"))
    assert main(["export", str(tmp_path / "run"), "--out", str(file)]) == 0

    agent, session = zoo.load(tmp_path / "run"), onnxruntime.InferenceSession(file)
    states = session.get_modelmeta().custom_metadata_map
    whole = {x.name for x in session.get_inputs() if x.type == "tensor(int64)"}
    feed = {
        name: np.array([json.loads(first)], np.int64 if name in whole else np.float32)
        for name, first in states.items()
    }
    feed |= {"prev_actions": np.int64([0]), "prev_rewards": np.float32([0])}
    names, actions = [output.name for output in session.get_outputs()], set()
    observations = np.random.default_rng(0).normal(size=(30, 4)).astype(np.float32)
    for step, observation in enumerate(observations):
        arrays = session.run(None, feed | {"obs": observation[None]})
        outputs = dict(zip(names, arrays, strict=True))
        action = agent.act(observation, reward=float(step > 0))
        assert outputs["action"] == [action]
        actions.add(int(action))
        feed = {name: outputs[name.replace("state_in", "state_out")] for name in states}
        feed |= {"prev_actions": outputs["raw_action"], "prev_rewards": np.float32([1])}
    assert actions == {0, 1}
