"""What each fast path gains: the same loop with the path on, and with only that path off."""

import gc
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

import zoo
from zoo.rllib.fast import gate

from .free_task import for_two_agents, ppo, replaying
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
DQN = "DQN with `zoo_fc`, one update a step", partial(replaying, "DQN", 50)


def _small_sac() -> AlgorithmConfig:
    config = replaying("SAC", 30).training(train_batch_size_per_learner=64)
    return zoo.configure(config, "zoo_simba", actor_width=64, critic_width=64)


SAC = "SAC with `zoo_simba` 64 wide, one update a step", _small_sac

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
    "flat replay": [DQN],
    "weight copy": [DQN],
    "target update": [SAC],
}
# A path that builds on another is off on both sides of that one's comparison.
ALSO_OFF = {"fused connectors": ["sampling loop"], "flat replay": ["weight copy"]}


def run(paths: Iterable[str] = gate.PATHS) -> Iterator[Ratio]:
    for path in filter(gate.is_on, paths):
        others = ALSO_OFF.get(path, [])
        for name, make_config in LOOPS[path]:
            with (
                _training(make_config, others) as on,
                _training(make_config, [path, *others]) as off,
            ):
                ratios = time_ratios(off, on, ROUNDS, clock=time.process_time)
            yield Ratio(name, f"no {path}", ratios)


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
