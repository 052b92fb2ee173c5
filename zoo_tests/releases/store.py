"""Writes this version's archive of tiny checkpoints. docs/architecture.md says when and how."""

import pickle
import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import ray
from gymnasium.spaces import Dict, Discrete, Tuple
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.sac import SACConfig

import zoo
from zoo.registry import torch_models
from zoo.rllib.common.tf_runtime import run_eagerly
from zoo_tests.cases import flags, floats, pixels
from zoo_tests.envs import Noise
from zoo_tests.helpers import use, weights_of
from zoo_tests.runs import PREVIOUS, config_for, off_policy

OBSERVATIONS = Dict(
    {"action_mask": flags(3), "image": pixels(4, 5, 3), "phase": Discrete(3), "x": floats(2)}
)
# The continuous part shows any drift in the numbers.
ACTIONS = Tuple([Discrete(3), floats(2)])
OPTIONS = {
    "zoo_fc": {"fcnet_hiddens": [4], "freeze": "critic"},
    "zoo_masked": {"fcnet_hiddens": [4], "vf_share_layers": True},
    "zoo_gated": {
        "fcnet_hiddens": [4],
        "gate": {"key": "x", "above": 0},
        "idle_action": (0, [0, 0]),
    },
    "zoo_impala": {"channels": [2], "pooling": "average"},
    "zoo_lstm": {"fcnet_hiddens": [4], "lstm_cell_size": 2, "channels": [1, 1], **PREVIOUS},
}


def configs():
    for name in torch_models():
        for route in ("new", "old", "string", "tf2"):
            config = config_for(route, (OBSERVATIONS, ACTIONS))
            yield f"{name}-{route}", use(config, route, name, **OPTIONS[name])
    for kind in (DQNConfig, SACConfig):
        config = off_policy(kind, (OBSERVATIONS, Discrete(3)))
        yield f"zoo_fc-{kind.__name__[:3]}", zoo.configure(config, "zoo_fc", fcnet_hiddens=[4])


def play(agent, observations):
    return [agent.act(observation, reward=0.5) for observation in observations]


def save(config, folder):
    algorithm = config.build_algo()
    algorithm.train()
    algorithm.save(str(folder))
    env = Noise({"observation_space": OBSERVATIONS, "action_space": ACTIONS})
    observations = [env.reset(seed=seed)[0] for seed in range(8)]
    expected = {
        "observations": observations,
        "actions": play(zoo.load(algorithm), observations),
        "weights": {name: np.asarray(array) for name, array in weights_of(algorithm).items()},
    }
    (folder / "expected.pkl").write_bytes(pickle.dumps(expected))
    algorithm.stop()
    remove_local_paths(folder)


def remove_local_paths(folder):
    """Nothing reads them. One in a pickle, a function's file name, has to keep its length."""
    for file in folder.rglob("*.json"):
        file.write_text(file.read_text().replace(f"{folder}/", ""))
    prefix = sys.prefix.encode()
    for file in folder.rglob("*.pkl"):
        file.write_bytes(file.read_bytes().replace(prefix, b"." * len(prefix)))


if __name__ == "__main__":
    archive = Path(__file__).with_name(version("rllib-zoo"))
    if Path(f"{archive}.tar.xz").exists():
        raise SystemExit("This version has its archive, which must not change. Raise the version.")
    run_eagerly()
    ray.init("local", num_cpus=1, include_dashboard=False)
    with tempfile.TemporaryDirectory() as root:
        for label, config in configs():
            save(config, Path(root, label))
        shutil.make_archive(str(archive), "xztar", root)
