"""An environment that has what a cell's features need, and raises on any illegal action."""

import copy
from typing import ClassVar, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from .cells import OFF_POLICY

JOBS, MACHINES = 4, 3
POWER = Box(np.float32([2, -30]), np.float32([6, 10]))
IDLE = {"job": 1, "machine": 2, "power": np.float32([3, 0])}
ONLY_POLICY, TWO_POLICIES = "default_policy", ["first", "second"]


class Step(NamedTuple):
    observation: dict
    previous_reward: float
    action: object
    reward: float
    next_observation: dict


def action_parts(cell):
    if cell.algorithm in OFF_POLICY:
        needs_a_choice = cell.algorithm == "DQN" or cell.mask or cell.pointers
        return {"job": Discrete(JOBS)} if needs_a_choice else {"power": POWER}
    parts = {"job": Discrete(JOBS), "machine": Discrete(MACHINES), "power": POWER}
    return {name: part for name, part in parts.items() if name != "machine" or cell.dependent_parts}


class Workshop(gymnasium.Env):
    """The agent picks a job, a machine for it, and the power, or only one of these.

    No two observations have the same "serial", which therefore names a step wherever it turns up.
    A decision earns more than 1, and an idle step 0.
    """

    episodes: ClassVar[list] = []
    """The policy and the steps of each episode that has ended."""
    random = np.random.default_rng(0)
    """One for all copies, since RLlib gives several of them the same seed."""

    def __init__(self, config, policy=ONLY_POLICY):
        self.cell, self.policy, self.parts = config["cell"], policy, config["action_parts"]
        self.action_space = (
            Dict(self.parts) if len(self.parts) > 1 else next(iter(self.parts.values()))
        )
        entries = {
            "alarm": Box(0, 1, (1,)),
            "jobs": Box(0, 9, (JOBS, 2)),
            "secret": Box(0, 9, (2,)),
            "serial": Box(1, 2, (2,)),
            "time": Box(0, 9, (1,)),
            "waiting": MultiBinary(JOBS),
        }
        if self.cell.mask and self.cell.dependent_parts:
            tables = {"job": MultiBinary(JOBS), "machine": MultiBinary([JOBS, MACHINES])}
            entries["action_mask"] = Dict(tables)
        elif self.cell.mask:
            entries["action_mask"] = MultiBinary(JOBS)
        self.observation_space = Dict(entries)

    def reset(self, *, seed=None, options=None):
        self.time, self.length, self.steps = 0, self.random.integers(3, 10), []
        self.observation = self.observe()
        return copy.deepcopy(self.observation), {}

    def step(self, action):
        chosen = action if len(self.parts) > 1 else dict.fromkeys(self.parts, action)
        is_idle = self.cell.gate and not self.observation["alarm"][0]
        if is_idle:
            for name, value in chosen.items():
                np.testing.assert_allclose(value, IDLE[name], atol=1e-5, err_msg="not idle")
        else:
            self.assert_legal(chosen)
        reward = 0.0 if is_idle else 1 + self.random.random()
        previous_reward = self.steps[-1].reward if self.steps else 0.0
        self.time += 1
        before, self.observation = self.observation, self.observe()
        self.steps.append(
            Step(before, previous_reward, copy.deepcopy(action), reward, self.observation)
        )
        is_over, is_cut = bool(self.time == self.length), bool(self.length % 2)
        if is_over:
            self.episodes.append((self.policy, self.steps))
        return (
            copy.deepcopy(self.observation),
            reward,
            is_over and not is_cut,
            is_over and is_cut,
            {},
        )

    def assert_legal(self, chosen):
        for name, part in self.parts.items():
            assert np.asarray(chosen[name], part.dtype) in part, f"{name} is out of bounds"
        if self.cell.pointers:
            assert self.observation["waiting"][chosen["job"]], "the job is absent"
        if self.cell.mask:
            assert self.allowed_jobs[chosen["job"]], "the mask forbids the job"
        if self.cell.mask and self.cell.dependent_parts:
            assert self.allowed_pairs[chosen["job"], chosen["machine"]], "the pair is forbidden"
        if self.cell.beta:
            is_inside = (POWER.low < chosen["power"]) & (chosen["power"] < POWER.high)
            assert is_inside.all(), "a Beta's draw lies on a bound"

    def observe(self):
        random = self.random
        waiting, self.allowed_jobs = random.random((2, JOBS)) < 0.5
        self.allowed_pairs = random.random((JOBS, MACHINES)) < 0.3
        job, machine = random.integers([JOBS, MACHINES])  # At least these are legal.
        waiting[job] = self.allowed_jobs[job] = self.allowed_pairs[job, machine] = True
        alarm = random.random() < 0.7
        if self.cell.gate and not alarm:  # The idle action needs no mask's leave.
            self.allowed_jobs[:] = False
        mask = np.int8(self.allowed_jobs)
        if self.cell.dependent_parts:
            mask = {"job": mask, "machine": np.int8(self.allowed_pairs)}
        observation = {
            "action_mask": mask,
            "alarm": np.float32([alarm]),
            "jobs": np.float32(random.uniform(0, 3, (JOBS, 2))),
            "secret": np.float32(random.uniform(0, 3, 2)),
            "serial": np.float32(random.uniform(1, 2, 2)),
            "time": np.float32([self.time]),
            "waiting": np.int8(waiting),
        }
        return {key: observation[key] for key in self.observation_space}


class TwoWorkshops(MultiAgentEnv):
    """Each agent has a workshop and a policy of its own, so one leaves before the other."""

    def __init__(self, config):
        super().__init__()
        self.shops = {name: Workshop(config, name) for name in TWO_POLICIES}
        self.possible_agents, self.agents = [*self.shops], [*self.shops]
        self.observation_spaces = {key: x.observation_space for key, x in self.shops.items()}
        self.action_spaces = {key: x.action_space for key, x in self.shops.items()}
        self.observation_space = Dict(self.observation_spaces)
        self.action_space = Dict(self.action_spaces)

    def reset(self, *, seed=None, options=None):
        self.agents = [*self.shops]
        return {name: shop.reset()[0] for name, shop in self.shops.items()}, {}

    def step(self, actions):
        observations, rewards, terminated, truncated = {}, {}, {}, {}
        for name, action in actions.items():
            result = self.shops[name].step(action)
            observations[name], rewards[name], terminated[name], truncated[name], _ = result
        is_over = all(shop.time == shop.length for shop in self.shops.values())
        return (
            observations,
            rewards,
            terminated | {"__all__": is_over},
            truncated | {"__all__": False},
            {},
        )
