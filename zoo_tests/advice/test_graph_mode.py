"""Advice for a process that is stuck in TensorFlow's graph mode, which the tests' own is not."""

import pytest

from zoo_tests.helpers import run_python

SCRIPT = """
import ray.rllib, zoo  # First, since importing RLlib is what switches eager mode off.
import pytest, tensorflow as tf
from ray.rllib.algorithms.ppo.ppo_tf_policy import PPOTF1Policy
from zoo_tests.advice.following import noise, play, play_with
from zoo_tests.helpers import base_config

env = noise()
with tf.compat.v1.Session().as_default():
    policy = PPOTF1Policy(env.observation_space, env.action_space, base_config("tf").to_dict())
with pytest.raises(ValueError, match="pass its Policy"):
    zoo.load(policy.model)
play_with(zoo.load(policy), env)

with pytest.raises(ValueError, match="inside `with tf.compat.v1.Session"):
    play("zoo_fc_tf")
with tf.compat.v1.Session() as session:
    model = zoo.build("zoo_fc_tf", env.observation_space, env.action_space)
    session.run(tf.compat.v1.global_variables_initializer())
    play_with(zoo.load(model), env)
print("played")
"""


@pytest.mark.one_in(3)
@pytest.mark.slow
def test_a_policy_and_a_session():
    assert "played" in run_python("-c", SCRIPT, tensorflow=True, TF_USE_LEGACY_KERAS="1")
