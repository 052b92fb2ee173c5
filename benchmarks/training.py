"""What freezing and a gate save in PPO's update, and what the check for NaN costs."""

import copy
from collections.abc import Iterator
from functools import partial

from ray.rllib.algorithms.ppo import PPOConfig

import zoo

from .free_task import MINIBATCH, ppo
from .measuring import Ratio, Work, time_ratios


def updates() -> Iterator[Ratio]:
    images = partial(ppo, batch=256, epochs=10, shape=(64, 64, 3))
    free, frozen = (zoo.configure(images(), "zoo_impala", freeze=f) for f in (None, "hidden"))
    ratios = time_ratios(_update(free), _update(frozen), rounds=3)
    yield Ratio("speed of an update, frozen IMPALA trunk", "the same model unfrozen", ratios)

    idle = partial(ppo, batch=4096, epochs=10, idle=0.9, has_mask=True)
    gate = {"key": "observations", "index": 0, "above": 0}
    masked, gated = (zoo.configure(idle(), "zoo_masked", gate=g) for g in (None, gate))
    ratios = time_ratios(_update(masked), _update(gated), rounds=5)
    yield Ratio("speed of an update, 90% of steps idle", "a mask alone", ratios)


def checks() -> Iterator[Ratio]:
    config = zoo.configure(ppo(has_mask=True), "zoo_masked")
    checked, unchecked = config.build_algo(), config.build_algo()
    learner = unchecked.learner_group._learner
    for module in (unchecked.get_module(), learner.module["default_policy"]):
        module.zoo_policy.layout.float_parts = []
        module.zoo_policy.require_trainable = lambda *_: None
    ratios = time_ratios(unchecked.train, checked.train, rounds=31)
    yield Ratio("speed of PPO with a mask", "no check for NaN and inf", ratios)


def _update(config: PPOConfig) -> Work:
    """With the learner's connectors, and with copying the episodes, which they change."""
    algorithm = config.build_algo()
    episodes = algorithm.env_runner.sample()
    settings = {"num_epochs": config.num_epochs, "minibatch_size": MINIBATCH, "timesteps": {}}
    update = partial(algorithm.learner_group.update, shuffle_batch_per_epoch=True, **settings)
    return lambda: update(episodes=copy.deepcopy(episodes))
