"""What each fast path gains: the same loop with the path on, and with only that path off."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

import zoo
from zoo.rllib.fast import gate

from .free_task import for_two_agents, ppo
from .measuring import Ratio, Work, time_ratios

ROUNDS = 15


def _sampling() -> AlgorithmConfig:
    return zoo.configure(ppo(envs=1, batch=256, epochs=4, has_mask=True), "zoo_masked")


def _two_agents() -> AlgorithmConfig:
    config = for_two_agents(ppo(envs=1, batch=256, epochs=4, has_mask=True))
    return zoo.configure(config, "zoo_masked")


def _learning() -> AlgorithmConfig:
    return zoo.configure(ppo(envs=16, batch=256, epochs=30, has_mask=True), "zoo_masked")


def _small() -> AlgorithmConfig:
    config = ppo(envs=16, batch=256, epochs=30).training(minibatch_size=64)
    return zoo.configure(config, "zoo_fc", fcnet_hiddens=[64, 64])


def _frozen() -> AlgorithmConfig:
    config = ppo(envs=16, batch=128, epochs=4, shape=(32, 32, 3))
    return zoo.configure(config, "zoo_impala", freeze="hidden")


SAMPLING = "`zoo_masked`, 1 environment, 4 epochs", _sampling
AGENTS = "`zoo_masked`, two agents, 4 epochs", _two_agents
LEARNING = "`zoo_masked`, 16 environments, 30 epochs", _learning
SMALL = "`zoo_fc` 64×64, 16 environments, 30 epochs", _small
FROZEN = "`zoo_impala` with a frozen trunk, 4 epochs", _frozen

# Each path runs on the loops that lean on it most.
LOOPS = {
    "mode switches": [SAMPLING],
    "categorical": [SAMPLING, SMALL],
    "metrics": [AGENTS],
    "fused connectors": [SAMPLING],
    "sampling loop": [SAMPLING],
    "bare loss": [LEARNING, SMALL],
    "fused Adam": [LEARNING, SMALL],
    "gradient check": [LEARNING, SMALL],
    "frozen features": [FROZEN],
}
# The sampling loop needs the fused connectors, and so is off on both sides of their comparison.
ALSO_OFF = {"fused connectors": ["sampling loop"]}


def run() -> Iterator[Ratio]:
    for path in filter(gate.is_on, gate.PATHS):
        others = ALSO_OFF.get(path, [])
        for name, make_config in LOOPS[path]:
            with (
                _training(make_config, others) as on,
                _training(make_config, [path, *others]) as off,
            ):
                ratios = time_ratios(off, on, ROUNDS, clock=time.process_time)
            yield Ratio(f"PPO, {name}", f"no {path}", ratios)


@contextmanager
def _training(make_config: Callable[[], AlgorithmConfig], off: list[str]) -> Iterator[Work]:
    """Give one iteration of training with these paths off."""
    without_paths = partial(gate.switched_off, *off)
    with without_paths():
        algorithm = make_config().debugging(seed=0).build_algo()
    gc.freeze()  # A collection of all that torch and Ray hold would take as long as a round.
    yield without_paths()(algorithm.train)
    gc.unfreeze()
    algorithm.stop()
