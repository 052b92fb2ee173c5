"""One small game, in each of the forms that the wrappers take."""

from typing import ClassVar

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv


class Relay(ParallelEnv):
    """The agents are not in sorted order. "b" leaves after two steps, and "a" after four."""

    metadata: ClassVar = {}
    render_mode = None

    def __init__(self):
        self.possible_agents = ["b", "a"]
        self.observation_spaces = {"b": Box(1, 9, (2,)), "a": Dict(time=Discrete(5))}
        self.action_spaces = dict.fromkeys(self.possible_agents, Discrete(2))

    def observation_space(self, agent):
        return self.observation_spaces[agent]

    def action_space(self, agent):
        return self.action_spaces[agent]

    def see(self, agent):
        return np.float32([7, self.time + 1]) if agent == "b" else {"time": self.time}

    def reset(self, seed=None, options=None):
        self.agents, self.time = [*self.possible_agents], 0
        return {agent: self.see(agent) for agent in self.agents}, {x: {} for x in self.agents}

    def step(self, actions):
        self.time += 1
        ends = {agent: self.time == {"b": 2, "a": 4}[agent] for agent in self.agents}
        self.agents = [agent for agent in ends if not ends[agent]]
        seen, rewards = {x: self.see(x) for x in ends}, {x: float(actions[x]) for x in ends}
        return seen, rewards, ends, dict.fromkeys(ends, False), {agent: {} for agent in ends}


class Native(MultiAgentEnv):
    """The game as a user would write it for RLlib."""

    def __init__(self, game):
        super().__init__()
        self.game, self.possible_agents = game, game.possible_agents
        self.observation_spaces, self.action_spaces = game.observation_spaces, game.action_spaces
        self.agents = [*game.possible_agents]
        if hasattr(game, "state_space"):
            self.state, self.state_space = game.state, game.state_space

    def reset(self, *, seed=None, options=None):
        return self.game.reset(seed, options)

    def step(self, actions):
        seen, rewards, ends, cuts, infos = self.game.step(actions)
        ends["__all__"], cuts["__all__"] = not self.game.agents, False
        return seen, rewards, ends, cuts, infos


# Each takes a wrapper and a parallel game, and gives what RLlib plays.
FORMS = {
    "parallel": lambda wrap, game: ParallelPettingZooEnv(wrap(game)),
    "in turns": lambda wrap, game: PettingZooEnv(wrap(parallel_to_aec(game))),
    "parallel adapter": lambda wrap, game: wrap(ParallelPettingZooEnv(game)),
    "adapter in turns": lambda wrap, game: wrap(PettingZooEnv(parallel_to_aec(game))),
    "native": lambda wrap, game: wrap(Native(game)),
}


def episode(env):
    """The observations of each step, which must lie in their spaces."""
    steps, ends = [env.reset(seed=0)[0]], {}
    while not ends.get("__all__"):
        seen, _, ends, _, _ = env.step({agent: 0 for agent in steps[-1] if not ends.get(agent)})
        steps.append(seen)
    for seen in steps:
        assert all(own in env.get_observation_space(agent) for agent, own in seen.items())
    return steps
