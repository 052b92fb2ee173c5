"""An environment that costs next to nothing, and PPO's settings on it."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.env.multi_agent_env import make_multi_agent

import zoo

BATCH, MINIBATCH, EPOCHS = 1024, 128, 4
INPUTS, ACTIONS = 16, 10


class Task(gymnasium.Env):
    """Steps whose first number is 0 allow only action 0."""

    def __init__(self, config):
        self.shape, self.idle = config.get("shape", (INPUTS,)), config.get("idle", 0)
        self.has_mask = config.get("has_mask", False)
        self.action_space = Box(-1, 1, (4,)) if config.get("is_continuous") else Discrete(ACTIONS)
        self.observation_space = Box(0, 1, self.shape)
        if self.has_mask:
            mask = Box(0, 1, (ACTIONS,))
            self.observation_space = Dict(action_mask=mask, observations=self.observation_space)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        reward = action[0] if np.ndim(action) else action == 1
        return self.observe(), float(reward), self.time == 200, False, {}

    def observe(self):
        x = self.np_random.random(self.shape, np.float32)
        self.mask = (self.np_random.random(ACTIONS) < 0.5).astype(np.float32)
        if self.np_random.random() < self.idle:
            x[0], self.mask[:] = 0, 0
        self.mask[0] = 1
        return {"action_mask": self.mask, "observations": x} if self.has_mask else x

    def action_masks(self):
        return self.mask.astype(bool)


def ppo(envs: int = 1, batch: int = BATCH, epochs: int = EPOCHS, **task) -> PPOConfig:
    config = PPOConfig().environment(Task, env_config=task)
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=envs)
    return config.training(train_batch_size=batch, minibatch_size=MINIBATCH, num_epochs=epochs)


def for_two_agents(config: PPOConfig) -> PPOConfig:
    """Each has a task of its own, and they share one policy."""
    config.environment(make_multi_agent(Task), env_config=config.env_config | {"num_agents": 2})
    return config.multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")


BATCHES = {"DQN": 64, "SAC": 256}


def replaying(name: str, steps: int, is_stock: bool = False) -> AlgorithmConfig:
    """DQN or SAC as Stable-Baselines3 runs it: uniform replay, an update at every step."""
    config = DQNConfig() if name == "DQN" else SACConfig()
    config.environment(Task, env_config={"is_continuous": name == "SAC"}).training(
        replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": 50_000},
        train_batch_size_per_learner=BATCHES[name],
        num_steps_sampled_before_learning_starts=0,
        **({"dueling": False, "double_q": False} if name == "DQN" else {}),
    )
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=steps)
    if is_stock:
        layers = {"fcnet_hiddens": [256, 256], "fcnet_activation": "relu", "head_fcnet_hiddens": []}
        return config.rl_module(model_config=layers)
    return zoo.configure(config, "zoo_fc", fcnet_activation="relu")
