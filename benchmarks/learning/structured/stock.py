"""RLlib's own network on a structured task. It reads one flat vector."""

import gymnasium
import numpy as np
from gymnasium import spaces
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule

MASK = "action_mask"


def flattened(env: gymnasium.Env) -> gymnasium.Env:
    """A mask stays apart, as RLlib's example of masking wants it."""
    entries = dict(env.observation_space)
    mask = entries.pop(MASK, None)
    inputs = spaces.Dict(entries)
    space = spaces.Box(-np.inf, np.inf, (spaces.flatdim(inputs),))
    if mask is not None:
        space = spaces.Dict({MASK: spaces.Box(0, 1, mask.shape), "observations": space})

    def view(observation):
        vector = np.float32(spaces.flatten(inputs, observation))
        if mask is None:
            return vector
        return {MASK: np.float32(observation[MASK]), "observations": vector}

    return gymnasium.wrappers.TransformObservation(env, view, space)


class Flattened(gymnasium.Wrapper):
    def __init__(self, config) -> None:
        super().__init__(flattened(config["env"]()))


def configure(config: PPOConfig) -> PPOConfig:
    if MASK in config.env().observation_space.spaces:
        config.rl_module(rl_module_spec=RLModuleSpec(ActionMaskingTorchRLModule))
    return config.environment(Flattened, env_config={"env": config.env})
