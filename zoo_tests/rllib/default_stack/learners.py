"""A learner and its episodes in this process, with no algorithm and no Ray around them."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME

from zoo.rllib.common.algorithms import ALGORITHMS
from zoo.rllib.config.configured import applied

MODULE = "default_policy"


class Steady(gymnasium.Env):
    """Pays 1 at every step. After `length` steps the episode is cut, or with `ends` it ends."""

    observation_space = Box(-1, 1, (3,))

    def __init__(self, config):
        self.action_space = config.get("action_space", Discrete(2))
        self.length, self.ends = config.get("length", 10), config.get("ends", False)
        self.random = np.random.default_rng(0)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        is_over = self.time == self.length
        return self.observe(), 1.0, is_over and self.ends, is_over and not self.ends, {}

    def observe(self):
        return self.random.uniform(-1, 1, 3).astype(np.float32)


def steady(algorithm="PPO", **env_config):
    config = ALGORITHMS[algorithm]().environment(Steady, env_config=env_config)
    return config.env_runners(num_env_runners=0).learners(num_learners=0).debugging(seed=0)


def learner_of(config):
    return config.build_learner(env=Steady(config.env_config))


def episodes_of(config, learner, steps):
    config = applied(config)
    runner = config.env_runner_cls(config=config)
    runner.module.set_state(learner.module[MODULE].get_state())
    return runner.sample(num_timesteps=steps)


def batch_of(learner, episodes):
    pipeline = learner._learner_connector
    return pipeline(rl_module=learner.module, batch={}, episodes=episodes, shared_data={})[MODULE]


def update(learner, episodes, steps=0):
    settings = {"num_epochs": 2, "minibatch_size": learner.config.minibatch_size}
    learn = getattr(learner, "update", None) or learner.update_from_episodes
    return learn(episodes=episodes, timesteps={NUM_ENV_STEPS_SAMPLED_LIFETIME: steps}, **settings)
