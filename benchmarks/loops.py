"""Whole training loops, each beside its peers."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3.common.vec_env import DummyVecEnv

import zoo

from .bare import BarePPO
from .free_task import BATCH, EPOCHS, MINIBATCH, Task, for_two_agents, ppo
from .measuring import Ratio, Work, time_ratios

_EXAMPLE = "RLlib's example module"
_ENVIRONMENTS = {1: "1 environment", 16: "16 environments"}

Contender = AlgorithmConfig | Work


def masked() -> Iterator[Ratio]:
    for envs, label in _ENVIRONMENTS.items():
        config = partial(ppo, envs, has_mask=True)
        peers = {
            _EXAMPLE: _with_example(config()),
            "sb3-contrib's MaskablePPO": _sb3(MaskablePPO, "MlpPolicy", envs),
            "a bare torch loop": BarePPO(envs).train,
        }
        ours = zoo.configure(config(), "zoo_masked")
        yield from compare(f"PPO with a mask, {label}", ours, peers, rounds=11)


def lstm() -> Iterator[Ratio]:
    for envs, label in _ENVIRONMENTS.items():
        stock = ppo(envs).rl_module(model_config={"use_lstm": True, "max_seq_len": 20})
        peers = {
            "stock `use_lstm`": stock,
            "sb3-contrib's RecurrentPPO": _sb3(RecurrentPPO, "MlpLstmPolicy", envs),
        }
        ours = zoo.configure(ppo(envs), "zoo_lstm")
        yield from compare(f"PPO with an LSTM, {label}", ours, peers, rounds=5)


def agents() -> Iterator[Ratio]:
    example, ours = (for_two_agents(ppo(16, has_mask=True)) for _ in range(2))
    specs = {"shared": RLModuleSpec(ActionMaskingTorchRLModule)}
    example.rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=specs))
    work = "PPO with a mask, 16 environments of two agents"
    yield from compare(work, zoo.configure(ours, "zoo_masked"), {_EXAMPLE: example}, rounds=9)


def remote() -> Iterator[Ratio]:
    example, ours = (ppo(8, has_mask=True).env_runners(num_env_runners=2) for _ in range(2))
    work = "PPO with a mask, 2 remote env runners of 8 environments"
    peers = {_EXAMPLE: _with_example(example)}
    yield from compare(work, zoo.configure(ours, "zoo_masked"), peers, rounds=15)


def compare(
    work: str, ours: AlgorithmConfig, peers: dict[str, Contender], rounds: int
) -> Iterator[Ratio]:
    with _running(ours) as train:
        for name, peer in peers.items():
            with _running(peer) as train_peer:
                yield Ratio(work, name, time_ratios(train_peer, train, rounds))


@contextmanager
def _running(contender: Contender) -> Iterator[Work]:
    if isinstance(contender, AlgorithmConfig):
        algorithm = contender.build_algo()
        yield algorithm.train
        algorithm.stop()
    else:
        yield contender


def _with_example(config: AlgorithmConfig) -> AlgorithmConfig:
    return config.rl_module(rl_module_spec=RLModuleSpec(ActionMaskingTorchRLModule))


def _sb3(algorithm: type, policy: str, envs: int) -> Work:
    peer = algorithm(
        policy,
        DummyVecEnv([partial(Task, {})] * envs),
        policy_kwargs={"net_arch": [256, 256]},
        n_steps=BATCH // envs,
        batch_size=MINIBATCH,
        n_epochs=EPOCHS,
    )
    return partial(peer.learn, BATCH, reset_num_timesteps=False)
