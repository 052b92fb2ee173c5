"""Writes this version's archive of tiny checkpoints. docs/architecture.md says when and how."""

from pathlib import Path

import numpy as np
import ray
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.sac import SACConfig

import zoo
from zoo.registry import torch_models
from zoo_tests.cases import flags, floats, pixels
from zoo_tests.helpers import FIRST_MODELS, ROUTES, use, weights_of
from zoo_tests.runs import PREVIOUS, SCALED, config_for, off_policy, train_and_save
from zoo_tests.structures import board, edge_list

from .archives import play
from .writing import expect, new_archive, observations_for

OBSERVATIONS = Dict(
    {"action_mask": flags(3), "image": pixels(5, 6, 3), "phase": Discrete(3), "x": floats(2)}
)
# The continuous part shows any drift in the numbers.
ACTIONS = Tuple([Discrete(3), floats(2)])
PADDED = Dict(present=MultiBinary(3), rows=floats(3, 2))
SPACES = {
    "zoo_set": (Dict(action_mask=flags(3), jobs=PADDED, x=floats(2)), ACTIONS),
    "zoo_graph": (edge_list(3, 4), ACTIONS),
    "zoo_board": (board(2, 3), Tuple([Discrete(7), floats(2)])),
    "zoo_auto": (
        Dict(
            board=floats(2, 2, 1),
            camera=pixels(5, 6, 3),
            graph=edge_list(2, 3),
            item=Discrete(70),
            jobs=PADDED,
            map=floats(4, 4),
            prices=Box(0, 1e6, (4, 2)),
            x=floats(2),
        ),
        ACTIONS,
    ),
}
_TINY = {"fcnet_hiddens": [4]}
_RECURRENT = _TINY | {"channels": [1, 1], "pooling": "average"}
_TOKENS = {"width": 4, "depth": 1}
OPTIONS = {
    "zoo_fc": _TINY | {"freeze": "critic"},
    "zoo_masked": _TINY | {"vf_share_layers": True},
    "zoo_gated": _TINY | {"gate": {"key": "x", "above": 0}, "idle_action": (0, [0, 0])},
    "zoo_impala": {"channels": [2], "pooling": "average"},
    "zoo_lstm": _RECURRENT | PREVIOUS | {"lstm_cell_size": 2},
    "zoo_cnn": {"conv_filters": [[2, 3, 2]], "head_fcnet_hiddens": [2]},
    "zoo_simba": {"actor_width": 3, "critic_width": 3, "action_distribution": "beta"},
    "zoo_gru": _RECURRENT | {"lstm_cell_size": 2},
    "zoo_attention": _RECURRENT | {"attention_dim": 4, "attention_window": 3},
    "zoo_set": _TINY | _TOKENS | {"points_to": {0: "jobs"}, "depends_on": {1: 0}},
    "zoo_graph": _TINY | _TOKENS | {"points_to": {0: "nodes"}, "action_per": None},
    "zoo_board": _TINY | _TOKENS | {"points_to": {0: "board"}, "layout": "channels_last"},
    "zoo_auto": _TINY
    | {"memory": "gru", "lstm_cell_size": 2, "points_to": {0: "jobs"}, "action_per": None}
    | {
        "encoders": {
            "board": {"kind": "board", "layout": "channels_last", **_TOKENS},
            "camera": {"kind": "cnn", "conv_filters": [[2, 3, 2]]},
            "graph": {"kind": "graph", **_TOKENS},
            "item": {"kind": "embedding", "size": 2},
            "jobs": {"kind": "set", **_TOKENS},
            "map": {"kind": "impala", "channels": [1], "pooling": "average"},
            "prices": {"kind": "series", "channels": [2]},
        }
    },
}


def configs():
    for name in torch_models():
        for route in (*ROUTES, "tf2") if name in FIRST_MODELS else ROUTES:
            config = config_for(route, SPACES.get(name, (OBSERVATIONS, ACTIONS)))
            if route == "string" and OPTIONS[name].keys() & {"depends_on", "action_distribution"}:
                config.training(model={"custom_action_dist": "zoo_actions"})
            yield f"{name}-{route}", use(config, route, name, **OPTIONS[name])
    config = off_policy(DQNConfig, (OBSERVATIONS, Discrete(3)))
    yield "zoo_fc-DQN", zoo.configure(config, "zoo_fc", **_TINY)
    sizes = {"actor_width": 3, "critic_width": 3}
    yield "zoo_simba-SAC", zoo.configure(off_policy(SACConfig, SCALED), "zoo_simba", **sizes)


def save(config, folder):
    algorithm = train_and_save(config.build_algo(), folder).algorithm
    agent = zoo.load(algorithm)
    observations = observations_for(agent)
    played = {"observations": observations, "actions": play(agent, observations)}
    weights = {name: np.asarray(array) for name, array in weights_of(algorithm).items()}
    expect(folder, **played, weights=weights)
    if config.enable_rl_module_and_learner:
        Path("files", folder.name).mkdir(parents=True)
        agent.save(Path("files", folder.name, "policy.safetensors"))
        expect(Path("files", folder.name), **played)
    algorithm.stop()


if __name__ == "__main__":
    with new_archive() as root:
        ray.init("local", num_cpus=1, include_dashboard=False)
        for label, config in configs():
            save(config, root / label)
