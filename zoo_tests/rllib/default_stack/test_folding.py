"""Folding idle steps changes what PPO's learner costs, and not what it learns."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

import zoo
from zoo_tests.helpers import base_config
from zoo_tests.older_ray.installed import since
from zoo_tests.runs import config_for


@pytest.fixture
def fold(build_algo):
    """A first number above 0 is a decision. The second is the value. Gamma is 0.5."""

    def run(episodes, lambda_):
        config = config_for("new", (Box(0, 99, (2,)), Discrete(2)))
        zoo.configure(config, "zoo_gated", gate={"index": 0, "above": 0}, fcnet_hiddens=[])
        learner = build_algo(config.training(gamma=0.5, lambda_=lambda_)).learner_group._learner
        learner.module["default_policy"].value_head.weight.detach().copy_(torch.tensor([0, 1]))
        batch = learner._learner_connector(rl_module=learner.module, batch={}, episodes=episodes)
        return batch["default_policy"]

    return run


def episode(values, end=None, rewards=None):
    """A value under 10 is an idle step's. The rewards are 1, 2, 4 and so on."""
    return SingleAgentEpisode(
        observations=[np.float32([value >= 10, value]) for value in values],
        actions=[0] * (len(values) - 1),
        rewards=rewards or [2.0**step for step in range(len(values) - 1)],
        len_lookback_buffer=0,
        **{end: True} if end else {},
    ).to_numpy()


@pytest.mark.parametrize(
    ("values", "end", "targets"),
    [
        # 16 + 32/2 = 32; then 2 + 4/2 + 8/4 + (20 + 0.8 * (32 - 20)) / 8; then 1 + 9.76 / 2.
        ([1, 10, 2, 3, 20, 4, 5], "terminated", {1: 5.88, 10: 9.7, 20: 32}),
        # Cut at a decision: 32 + 30/4 = 39.5; then 6 + (20 + 0.8 * 19.5) / 8.
        ([1, 10, 2, 3, 20, 4, 30], None, {1: 6.18, 10: 10.45, 20: 39.5}),
        ([1, 10, 2, 3, 20, 4, 30], "truncated", {1: 6.18, 10: 10.45, 20: 39.5}),
        # Cut while idle: 32 + 8/4 = 34; then 6 + (20 + 0.8 * 14) / 8.
        ([1, 10, 2, 3, 20, 4, 8], None, {1: 5.96, 10: 9.9, 20: 34}),
        ([1, 10, 2, 3, 20, 4, 8], "truncated", {1: 5.96, 10: 9.9, 20: 34}),
        ([10, 2, 8], "truncated", {10: 4}),  # 1 + 2/2 + 8/4
        ([1, 2, 8], None, {1: 4}),
        # With no idle step, plain GAE: 2 + 30/2 = 17; then 1 + (20 + 0.8 * -3) / 2.
        ([10, 20, 30], None, {10: 9.8, 20: 17}),
    ],
)
def test_returns_and_advantages_by_hand(fold, values, end, targets):
    # The neighbours lend it nothing, and are lent nothing: 1 + 6/2, and 1 + 2/2.
    batch = fold([episode([7, 6]), episode(values, end), episode([50, 9, 9], "terminated")], 0.8)
    real, values = batch["loss_mask"], batch["obs"][:, 1]
    found = dict(zip(values[real].tolist(), batch["value_targets"][real].tolist(), strict=True))
    assert found == pytest.approx({7: 4} | targets | {50: 2})
    raw = batch["value_targets"] - values
    torch.testing.assert_close(
        batch["advantages"], (raw - raw[real].mean()) / raw[real].std(correction=0)
    )


@pytest.mark.parametrize("length", [8, 32, 33, 55])
def test_the_critic_gets_an_even_sample_of_the_idle_steps(fold, length):
    values = [10, *np.linspace(0, 9, length)]
    episodes = [episode(values, "truncated", [1.0] * length) for _ in range(320)]
    batch = fold(episodes, lambda_=1)
    real = batch["loss_mask"]
    seen, targets = batch["obs"][real, 1], batch["value_targets"][real]
    assert (seen == 10).sum() == 320
    counts = seen[seen < 10].unique(return_counts=True)[1]
    assert len(counts) == length - 1
    assert 5 <= counts.min() <= counts.max() <= 15
    steps_left = torch.where(seen == 10, length, (9 - seen) * (length - 1) / 9).round()
    torch.testing.assert_close(targets, 2 + 7 * 0.5**steps_left)


class OneDecision(gymnasium.Env):
    """Action 0 pays `prize`, and dies after 5 steps. Action 1 lasts until a time limit of 20.

    Each step pays 1. The observation is whether to decide, and whether the agent will die.
    """

    observation_space, action_space = Box(0, 1, (2,)), Discrete(2)

    def __init__(self, config):
        self.prize = config["prize"]

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.float32([1, 0]), {}

    def step(self, action):
        self.time += 1
        if self.time == 1:
            self.dies = bool(action == 0)
        reward = 1.0 + self.prize * (self.dies and self.time == 1)
        ends = self.dies and self.time == 5, self.time == 20
        return np.float32([0, self.dies]), reward, *ends, {}


# With gamma 0.95, lasting is worth 20, of which 12.8 come before the limit. Dying is worth 4.5
# and the prize. So a prize of 10 loses only if the critic has learned the idle steps' value.
@pytest.mark.parametrize(
    ("name", "environments", "is_folded", "prize", "best"),
    [
        pytest.param(
            "zoo_gated", 8, False, 10, 1, marks=since("2.56", "PPO ignores a cut's value.")
        ),
        ("zoo_gated", 8, True, 10, 1),
        *(("zoo_gated", 8, is_folded, 25, 0) for is_folded in (False, True)),
        ("zoo_gated", 1, True, 0, 1),
        ("zoo_lstm", 8, True, 10, 1),
    ],
)
def test_the_learned_choice(build_algo, name, environments, is_folded, prize, best):
    config = base_config("new", OneDecision, prize=prize)
    config.env_runners(num_envs_per_env_runner=environments)
    config.training(train_batch_size=400, minibatch_size=None, num_epochs=10, lr=0.05, gamma=0.95)
    config.training(vf_clip_param=np.inf, kl_coeff=0.0, entropy_coeff=0.5)
    options = {"gate": {"index": 0, "above": 0}, "fcnet_hiddens": [8]}
    if not is_folded:
        config.rl_module(rl_module_spec=RLModuleSpec(zoo.GatedModule, model_config=options))
    elif name == "zoo_lstm":
        zoo.configure(config, name, lstm_cell_size=16, max_seq_len=4, **options)
    else:
        zoo.configure(config, name, **options)
    algorithm = build_algo(config)
    for _ in range(12 if prize == 10 else 4):
        algorithm.train()
    agent, first = zoo.load(algorithm), np.tile(np.float32([1, 0]), (1000, 1))
    assert np.mean(agent.act(first, explore=True) == best) > 0.8  # Untrained, it is 0.5.
