"""Self-play on PettingZoo's Connect Four, with its own masks. Then games against random play."""

import argparse

import numpy as np
from pettingzoo.classic import connect_four_v3
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.wrappers.pettingzoo_env import PettingZooEnv

import zoo

BATCH = 2000


def make_config(seed: int) -> PPOConfig:
    tune.register_env("connect_four", lambda _: PettingZooEnv(connect_four_v3.env()))
    config = (
        PPOConfig()
        .environment("connect_four", disable_env_checking=True)  # The check ignores the mask.
        .multi_agent(policies={"player"}, policy_mapping_fn=lambda *_, **__: "player")
        .env_runners(num_env_runners=0, num_envs_per_env_runner=16)
        .training(train_batch_size=BATCH, minibatch_size=256, num_epochs=4, lr=1e-3)
        .training(lambda_=0.8, entropy_coeff=0.03, vf_loss_coeff=0.5, use_kl_loss=False)
        .debugging(seed=seed)
    )
    return zoo.configure(config, "zoo_impala", channels=[32])


def win_rate(agent, games: int, explore: bool) -> float:
    """The agent moves first in every other game. A draw is no win."""
    env, random, wins = connect_four_v3.env(), np.random.default_rng(0), 0
    for game in range(games):
        env.reset()
        for player in env.agent_iter():
            observation, reward, terminated, truncated, _ = env.last()
            is_ours = player == f"player_{game % 2}"
            if terminated or truncated:
                wins += is_ours and reward > 0
                env.step(None)
            elif is_ours:
                env.step(agent.act(observation, explore=explore))
            else:
                env.step(random.choice(np.flatnonzero(observation["action_mask"])))
    return wins / games


def train(steps: int, seed: int) -> tuple:
    """The agent before training, and after."""
    algorithm = make_config(seed).build_algo()
    untrained = zoo.load(algorithm)
    for _ in range(steps // BATCH):
        algorithm.train()
    trained = zoo.load(algorithm)
    algorithm.stop()
    return untrained, trained


def main(steps: int, seed: int = 0, games: int = 1000) -> float:
    """Prints the win rates, and returns that of the trained policy's greedy play."""
    agents = train(steps, seed)
    print(f"Wins in {games} games against a random player:")
    # Untrained greedy play is strong: it favours a few columns, which random play seldom blocks.
    for label, explore in [("sampling", True), ("greedy", False)]:
        before, after = (win_rate(agent, games, explore) for agent in agents)
        print(f"{label}: {after:.1%} trained, {before:.1%} untrained")
    return after


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=30_000)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
