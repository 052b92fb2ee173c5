"""Advice for a process that is stuck in TensorFlow's graph mode, which the tests' own is not."""

import pytest

from ..helpers import run_python

SCRIPT = """
import zoo  # First, since importing RLlib is what switches eager mode off.
import pytest, tensorflow as tf
from ray.rllib.algorithms.ppo.ppo_tf_policy import PPOTF1Policy
from zoo_tests.advice.following import noise, play_with
from zoo_tests.helpers import base_config

env = noise()
with tf.compat.v1.Session().as_default():
    policy = PPOTF1Policy(env.observation_space, env.action_space, base_config("tf").to_dict())
with pytest.raises(ValueError, match="pass its Policy"):
    zoo.load(policy.model)
play_with(zoo.load(policy), env)
print("played")
"""


@pytest.mark.slow
def test_a_stock_models_policy():
    assert "played" in run_python("-c", SCRIPT, tensorflow=True, TF_USE_LEGACY_KERAS="1")
