"""Short real runs, whose checkpoints the tests reuse. The "stock" ones use nothing of the zoo."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tree
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.connectors.agent.synced_filter import SyncedFilterAgentConnector
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from ray.rllib.env.multi_agent_env import make_multi_agent

from zoo.registry import lookup
from zoo.rllib.policies.copies import wait_for_learners
from zoo_tests.cases import CASES, MIXED_ACTIONS, flags, floats, masked, pixels
from zoo_tests.envs import Recorded
from zoo_tests.helpers import STACKS, base_config, small, use, with_filter

VECTOR = floats(7), Discrete(5)
SCALED = Box(10, 30, (3,)), Box(np.float32([-2, 0]), np.float32([2, 100]))
MASKED = masked(floats(7), flags(5)), Discrete(5)
NESTED = Dict({"a": floats(4), "b": Discrete(3), "c": MultiDiscrete([2, 3])}), Discrete(5)
PREVIOUS = {"lstm_use_prev_action": True, "lstm_use_prev_reward": True}


class Run(NamedTuple):
    algorithm: Algorithm
    folder: Path


def config_for(route, spaces=VECTOR, algorithm=PPOConfig):
    observations, actions = spaces
    arguments = {"observation_space": observations, "action_space": actions, "strict": False}
    return base_config(route, Recorded, algorithm, **arguments)


def stock(stack, spaces=VECTOR, algorithm=PPOConfig, **model):
    config = config_for(stack, spaces, algorithm)
    if stack == "old":
        return config.training(model=model)
    if isinstance(spaces[0], Dict):
        config.env_runners(env_to_module_connector=lambda *_: FlattenObservations())
    return config.rl_module(model_config=model)


def off_policy(algorithm, spaces):
    config = algorithm().environment(Recorded, env_config=config_for("new", spaces).env_config)
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=8)
    return config.training(num_steps_sampled_before_learning_starts=4, train_batch_size=4)


def two_players(stack, algorithm=PPOConfig):
    return base_config(stack, make_multi_agent("CartPole-v1"), algorithm, num_agents=2).multi_agent(
        policies={"p0", "p1"}, policy_mapping_fn=lambda agent, *_, **__: f"p{agent}"
    )


def ours(route, name, spaces, **options):
    return use(config_for(route, spaces), route, name, **small(name) | options)


def _on(stack):
    return {
        "stock": lambda: stock(stack),
        "stock shared": lambda: stock(stack, vf_share_layers=True, fcnet_hiddens=[9, 8, 7]),
        "stock continuous": lambda: stock(stack, SCALED, free_log_std=True, fcnet_hiddens=[8]),
        "stock filtered": lambda: with_filter(stock(stack, SCALED, fcnet_hiddens=[8])),
        "stock masked": lambda: stock(stack, MASKED),
        "stock nested": lambda: stock(stack, NESTED),
        "stock APPO": lambda: stock(stack, algorithm=APPOConfig),
        "stock lstm": lambda: stock(
            stack, use_lstm=True, max_seq_len=5, lstm_cell_size=8, fcnet_hiddens=[8]
        ),
        "stock players": lambda: two_players(stack),
        "zoo_fc": lambda: use(with_filter(config_for(stack, SCALED)), stack, "zoo_fc"),
        "zoo_masked": partial(ours, stack, "zoo_masked", CASES["flat mask of components"][1:]),
        "zoo_impala": partial(ours, stack, "zoo_impala", CASES["several images"][1:]),
        "zoo_lstm": partial(ours, stack, "zoo_lstm", CASES["memory and image"][1:], **PREVIOUS),
        "mixed actions": partial(
            ours,
            stack,
            "zoo_lstm",
            (MultiDiscrete([3, 2], start=[5, -1]), MIXED_ACTIONS),
            **PREVIOUS,
        ),
    }


CONFIGS = {f"{name}, {stack}": make for stack in STACKS for name, make in _on(stack).items()} | {
    "zoo_lstm, tf2": _on("tf2")["zoo_lstm"],
    "zoo_impala, tf": _on("tf")["zoo_impala"],
    "zoo_fc, tf": _on("tf")["zoo_fc"],
    "stock DQN, new": partial(off_policy, DQNConfig, VECTOR),
    "stock SAC, new": partial(off_policy, SACConfig, SCALED),
    "stock RAM, old": partial(stock, "old", (pixels(128), Discrete(5))),
    "stock matrix, old": partial(stock, "old", (floats(3, 2), Discrete(5))),
    "zoo_lstm, string": partial(ours, "string", "zoo_lstm", MASKED, **PREVIOUS),
    "clipped rewards, old": lambda: ours("old", "zoo_lstm", SCALED, **PREVIOUS).environment(
        clip_rewards=True, normalize_actions=False, clip_actions=True
    ),
}


def train_and_save(algorithm, folder):
    algorithm.train()
    wait_for_learners(algorithm)
    algorithm.save(str(folder))
    return Run(algorithm, folder)


def stop_exploring(policy):
    policy.config["explore"] = policy.explore = False


def greedy_episodes(algorithm):
    """Whole episodes, as RLlib itself plays them without exploring or updating its filter."""
    Recorded.log.clear()
    runner = algorithm.env_runner
    if algorithm.config.enable_rl_module_and_learner:
        for connector in runner._env_to_module[MeanStdFilter]:
            connector._update_stats = False
        runner.sample(num_episodes=5, explore=False)
    else:
        policy = runner.get_policy()
        stop_exploring(policy)
        for connector in policy.agent_connectors[SyncedFilterAgentConnector]:
            connector.in_eval()
        while len(Recorded.log) < 5:
            runner.sample()
    return [episode for episode in Recorded.log if episode]


def assert_same_action(ours, theirs, tolerance=1e-5):
    for one, other in zip(tree.flatten(ours), tree.flatten(theirs), strict=True):
        np.testing.assert_allclose(one, other, rtol=tolerance, atol=tolerance)


def assert_plays(agent, episodes, tolerance=1e-5):
    for episode in episodes:
        agent.reset()
        for observation, reward, action in episode:
            ours = agent.act(observation, reward=reward)
            assert ours in agent.action_space
            assert_same_action(ours, action, tolerance)


_MEMORIES = {"zoo_auto": {"memory": "gru", "lstm_cell_size": 8}, "zoo_board": {"memory": "stack"}}


def remembering(name):
    """Options that give two more models a memory, and all that have one the previous step."""
    return _MEMORIES.get(name, {}) | (
        PREVIOUS if name in _MEMORIES or lookup(name).is_always_recurrent else {}
    )
