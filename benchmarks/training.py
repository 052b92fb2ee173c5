"""PPO's learner update, and its whole loop, in one process."""

import copy
from collections.abc import Iterator
from functools import partial

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule
from sb3_contrib import MaskablePPO, RecurrentPPO

import zoo

from .measuring import Ratio, Work, time_ratios

BATCH, MINIBATCH, EPOCHS = 1024, 128, 4


class Task(gymnasium.Env):
    """It costs next to nothing. Steps whose first number is 0 allow only action 0."""

    action_space = Discrete(10)

    def __init__(self, config):
        self.shape, self.idle = config.get("shape", (16,)), config.get("idle", 0)
        self.has_mask = config.get("has_mask", False)
        self.observation_space = Box(0, 1, self.shape)
        if self.has_mask:
            mask = Box(0, 1, (10,))
            self.observation_space = Dict(action_mask=mask, observations=self.observation_space)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        return self.observe(), float(action == 1), self.time == 200, False, {}

    def observe(self):
        x = self.np_random.random(self.shape, np.float32)
        self.mask = (self.np_random.random(10) < 0.5).astype(np.float32)
        if self.np_random.random() < self.idle:
            x[0], self.mask[:] = 0, 0
        self.mask[0] = 1
        return {"action_mask": self.mask, "observations": x} if self.has_mask else x

    def action_masks(self):
        return self.mask.astype(bool)


def updates() -> Iterator[Ratio]:
    images = partial(_config, batch=256, epochs=10, shape=(64, 64, 3))
    free, frozen = (zoo.configure(images(), "zoo_impala", freeze=f) for f in (None, "hidden"))
    ratios = time_ratios(_update(free), _update(frozen), rounds=3)
    yield Ratio("speed of an update, frozen IMPALA trunk", "the same model unfrozen", ratios)

    idle = partial(_config, batch=4096, epochs=10, idle=0.9, has_mask=True)
    gate = {"key": "observations", "index": 0, "above": 0}
    masked, gated = (zoo.configure(idle(), "zoo_masked", gate=g) for g in (None, gate))
    ratios = time_ratios(_update(masked), _update(gated), rounds=5)
    yield Ratio("speed of an update, 90% of steps idle", "a mask alone", ratios)


def checks() -> Iterator[Ratio]:
    config = zoo.configure(_config(has_mask=True), "zoo_masked")
    checked, unchecked = config.build_algo(), config.build_algo()
    learner = unchecked.learner_group._learner
    for module in (unchecked.get_module(), learner.module["default_policy"]):
        module.wiring.float_parts = []
        module.wiring.require_trainable = lambda *_: None
    ratios = time_ratios(unchecked.train, checked.train, rounds=31)
    yield Ratio("speed of PPO with a mask", "no check for NaN and inf", ratios)


def loops() -> Iterator[Ratio]:
    sizes = {"n_steps": BATCH, "batch_size": MINIBATCH, "n_epochs": EPOCHS}
    work, ours = "speed of PPO with an LSTM", _loop(zoo.configure(_config(), "zoo_lstm"))
    stock = _config().rl_module(model_config={"use_lstm": True, "max_seq_len": 20})
    yield Ratio(work, "stock `use_lstm`", time_ratios(_loop(stock), ours, rounds=5))
    peer = RecurrentPPO("MlpLstmPolicy", Task({}), policy_kwargs={"net_arch": [256, 256]}, **sizes)
    yield Ratio(
        work, "sb3-contrib's RecurrentPPO", time_ratios(partial(peer.learn, BATCH), ours, 3)
    )

    work, ours = (
        "speed of PPO with a mask",
        _loop(zoo.configure(_config(has_mask=True), "zoo_masked")),
    )
    example = _config(has_mask=True).rl_module(
        rl_module_spec=RLModuleSpec(ActionMaskingTorchRLModule)
    )
    yield Ratio(work, "RLlib's example module", time_ratios(_loop(example), ours, rounds=7))
    peer = MaskablePPO("MlpPolicy", Task({}), policy_kwargs={"net_arch": [256, 256]}, **sizes)
    yield Ratio(work, "sb3-contrib's MaskablePPO", time_ratios(partial(peer.learn, BATCH), ours, 5))


def _config(batch: int = BATCH, epochs: int = EPOCHS, **task) -> PPOConfig:
    config = PPOConfig().environment(Task, env_config=task).env_runners(num_env_runners=0)
    return config.training(train_batch_size=batch, minibatch_size=MINIBATCH, num_epochs=epochs)


def _loop(config: PPOConfig) -> Work:
    return config.build_algo().train


def _update(config: PPOConfig) -> Work:
    """With the learner's connectors, and with copying the episodes, which they change."""
    algorithm = config.build_algo()
    episodes = algorithm.env_runner.sample()
    settings = {"num_epochs": config.num_epochs, "minibatch_size": MINIBATCH, "timesteps": {}}
    update = partial(algorithm.learner_group.update, shuffle_batch_per_epoch=True, **settings)
    return lambda: update(episodes=copy.deepcopy(episodes))
