"""DQN and SAC at one update a step, beside Stable-Baselines3 and stock RLlib on equal work."""

import tracemalloc
from collections.abc import Iterator
from functools import partial

import numpy as np
import stable_baselines3 as sb3
from gymnasium.spaces import Box, Discrete
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.replay_buffers import EpisodeReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer

from zoo.rllib.fast.replay import FlatReplay

from .free_task import BATCHES, Task, replaying
from .loops import compare
from .measuring import Ratio, Work

STEPS = 100
CAPACITY, EPISODE = 10_000, 200
_SPACES = {"84×84×4 bytes": Box(0, 255, (84, 84, 4), np.uint8), "17 floats": Box(-1, 1, (17,))}


def run() -> Iterator[Ratio]:
    for name in BATCHES:
        peers = {
            "Stable-Baselines3": _sb3(name),
            "stock RLlib": replaying(name, STEPS, is_stock=True),
        }
        yield from compare(f"{name}, one update a step", replaying(name, STEPS), peers, rounds=7)
    for label, space in _SPACES.items():
        ours = _bytes_held(partial(_filled, FlatReplay, space))
        peers = {
            "Stable-Baselines3": partial(ReplayBuffer, CAPACITY, space, Discrete(4), "cpu"),
            "stock RLlib": partial(_filled, EpisodeReplayBuffer, space),
        }
        for name, make in peers.items():
            yield Ratio(f"memory of a full buffer, {label}", name, [ours / _bytes_held(make)])


def _sb3(name: str) -> Work:
    peer = getattr(sb3, name)(
        "MlpPolicy",
        Task({"is_continuous": name == "SAC"}),
        policy_kwargs={"net_arch": [256, 256]},
        batch_size=BATCHES[name],
        learning_starts=0,
        train_freq=1,
        **({"target_update_interval": 500} if name == "DQN" else {}),
    )
    if name == "DQN":
        peer.exploration_schedule = lambda progress: 0.0  # It skips its network when it explores.
    return partial(peer.learn, STEPS, reset_num_timesteps=False)


def _filled(buffer_class: type, space: Box) -> object:
    buffer = buffer_class(CAPACITY)
    for _ in range(CAPACITY // EPISODE):
        episode = SingleAgentEpisode(
            observations=[np.ones(space.shape, space.dtype)] * (EPISODE + 1),
            actions=[0] * EPISODE,
            rewards=[0.0] * EPISODE,
            terminated=True,
            len_lookback_buffer=0,
        )
        buffer.add(episode.to_numpy())
    return buffer


def _bytes_held(make: Work) -> int:
    tracemalloc.start()
    _buffer = make()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return held
