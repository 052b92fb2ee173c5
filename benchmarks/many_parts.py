"""An action of microRTS's size, with seven choices for each of 256 cells, beside one choice."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

import zoo
from zoo.core.side_effects import errors_only

from .measuring import Ratio, Work, time_ratios

BOARD, CHOICES = Box(0, 1, (16, 16, 27)), [6, 4, 4, 4, 4, 7, 49]
MANY = MultiDiscrete(CHOICES * 256)


def run() -> Iterator[Ratio]:
    masked = Dict(board=BOARD, action_mask=MultiBinary((256, sum(CHOICES))))
    one = zoo.build("zoo_board", Dict(board=BOARD), Discrete(6), layout="channels_last")
    for label, observations, options in [
        ("`action_per`", Dict(board=BOARD), {"action_per": "board"}),
        ("`action_per` and a mask", masked, {"action_per": "board"}),
        ("one dense head", Dict(board=BOARD), {"action_per": None}),
    ]:
        with errors_only("zoo"):
            many = zoo.build("zoo_board", observations, MANY, layout="channels_last", **options)
        for work, make, calls in [
            ("one sampled action", _acting, 20),
            ("a training pass", _training, 1),
        ]:
            ratios = time_ratios(make(many), make(one), rounds=7, calls=calls)
            yield Ratio(f"time of {work}, 1,792 choices with {label}", "one choice", ratios)


def _observations(module, rows: int) -> dict[str, np.ndarray]:
    module.observation_space.seed(0)
    samples = [module.observation_space.sample() for _ in range(rows)]
    return {key: np.stack([sample[key] for sample in samples]) for key in samples[0]}


def _acting(module) -> Work:
    with errors_only("zoo"):  # A model on its own warns that it has no settings.
        agent = zoo.load(module)
    observation = {key: rows[0] for key, rows in _observations(module, 1).items()}
    return partial(agent.act, observation, explore=True)


def _training(module) -> Work:
    """PPO's terms for 64 steps, forward and backward."""
    batch = {"obs": {key: torch.tensor(x) for key, x in _observations(module, 64).items()}}
    read = module.get_train_action_dist_cls().from_logits
    actions = read(module.forward_exploration(batch)["action_dist_inputs"]).sample()

    def work() -> None:
        outputs = module.forward_train(batch)
        policy = read(outputs["action_dist_inputs"])
        (policy.logp(actions) + policy.entropy() + outputs["embeddings"][:, 0]).sum().backward()

    return work
