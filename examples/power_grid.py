"""PPO on Grid2Op's five-bus grid. The agent decides only while a line is nearly overloaded."""

import argparse

import grid2op
import gymnasium
import numpy as np
from grid2op.gym_compat import DiscreteActSpace
from gymnasium.spaces import Box, Dict, Discrete
from ray.rllib.algorithms.ppo import PPOConfig

import zoo

GATE = {"key": "load", "above": 0.9}  # With no index: any line, and so the highest.


class PowerGrid(gymnasium.Env):
    """Action 0 does nothing, and each other rewires one substation. A step survived pays 0.01."""

    def __init__(self, config=None):
        self.grid = grid2op.make("rte_case5_example", test=True)
        self.actions = DiscreteActSpace(self.grid.action_space, attr_to_keep=["set_bus"])
        self.action_space = Discrete(self.actions.n)
        self.observation_space = Dict(
            load=Box(0, np.inf, (self.grid.n_line,)), buses=Box(-1, 2, (self.grid.dim_topo,))
        )

    def reset(self, *, seed=None, options=None):
        return self.observe(self.grid.reset(seed=seed, options=options)), {}

    def step(self, action):
        state, _, over, _ = self.grid.step(self.actions.from_gym(action))
        return self.observe(state), 0.01, bool(over), False, {}

    def observe(self, state):
        return {"load": state.rho.copy(), "buses": state.topo_vect.astype(np.float32)}


def main(steps: int, batch: int = 1000) -> None:
    config = (
        PPOConfig()
        .environment(PowerGrid)
        .env_runners(num_env_runners=0)
        .training(train_batch_size=batch, minibatch_size=None, num_epochs=8, lr=1e-3)
        .debugging(seed=0)
    )
    algorithm = zoo.configure(config, "zoo_gated", gate=GATE).build_algo()
    for taken in range(batch, steps + 1, batch):
        result = algorithm.train()
        learned = result["learners"].get("default_policy", {})
        rows = np.nan_to_num(learned.get("module_train_batch_size_mean", 0))
        survived = result["env_runners"].get("episode_len_mean", np.nan)
        print(f"{taken} steps: the learner saw {rows:.0f} rows; episodes last {survived:.0f} steps")
    algorithm.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=4000)
    main(parser.parse_args().steps)
