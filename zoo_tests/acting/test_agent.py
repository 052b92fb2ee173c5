"""An agent acts as RLlib itself does."""

import os

import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete
from ray.rllib.connectors.env_to_module import PrevActionsPrevRewards
from ray.rllib.connectors.env_to_module.frame_stacking import FrameStackingEnvToModule
from ray.rllib.connectors.learner.frame_stacking import FrameStackingLearner
from ray.rllib.utils.spaces.space_utils import batch as stack
from ray.rllib.utils.spaces.space_utils import unbatch

import zoo
from zoo.rllib.common.versions import set_learner
from zoo_tests.cases import floats
from zoo_tests.helpers import STACKS, run_python, small
from zoo_tests.runs import (
    CONFIGS,
    MASKED,
    PREVIOUS,
    assert_plays,
    assert_same_action,
    config_for,
    greedy_episodes,
    train_and_save,
)

RUNS = [name for name in CONFIGS if "players" not in name]


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.one_in(2)
def test_plays_rllibs_own_episodes(trained, name):
    run = trained(name)
    agents = [zoo.load(run.folder), zoo.load(run.algorithm)]
    episodes = greedy_episodes(run.algorithm)
    assert len(episodes) > 3
    for agent in agents:
        assert_plays(agent, episodes)


@pytest.mark.parametrize("name", ["zoo_lstm, new", "mixed actions, old", "stock lstm, new"])
@pytest.mark.parametrize("join", [stack, list])
def test_a_batch_whose_rows_end_at_different_times(trained, name, join):
    run = trained(name)
    agent, episodes = zoo.load(run.folder), greedy_episodes(run.algorithm)
    rows = [
        [(time == 0, *step) for episode in order for time, step in enumerate(episode)]
        for order in (episodes, episodes[::-1])
    ]
    for steps in zip(*rows, strict=True):
        is_first, observations, rewards, actions = zip(*steps, strict=True)
        agent.reset(is_first)
        ours = agent.act(join(list(observations)), reward=rewards)
        assert_same_action(unbatch(ours), actions)


def test_sampling_follows_the_masked_distribution():
    module = zoo.build("zoo_masked", *MASKED)
    module.policy_head.weight.detach().zero_()
    module.policy_head.bias.detach().copy_(torch.tensor([1.0, 100, 3, 100, 4]).log())
    agent = zoo.load(module)
    observation = {"observation": np.zeros(7), "action_mask": [1, 0, 1, 0, 1]}
    assert agent.act(observation) == 4
    counts = np.bincount(agent.act([observation] * 4000, explore=True))
    assert counts[1] == counts[3] == 0
    np.testing.assert_allclose(counts / 4000, [1 / 8, 0, 3 / 8, 0, 4 / 8], atol=0.03)


@pytest.mark.parametrize("stack", STACKS)
def test_one_policy_of_several(trained, stack):
    run = trained(f"stock players, {stack}")
    with pytest.raises(ValueError, match="Choose one with module_id"):
        zoo.load(run.folder)
    observations = np.random.default_rng(0).normal(size=(200, 4))
    first, second = (zoo.load(run.folder, player).act(observations) for player in ("p0", "p1"))
    assert (first != second).any()


ACT_WITHOUT_RAY = """
import sys
import ray, zoo
for folder in sys.argv[1:]:
    agent = zoo.load(folder)
    agent.observation_space.seed(0)
    print(agent.act(agent.observation_space.sample()) in agent.action_space)
    zoo.summary(folder)
print(ray.is_initialized())
"""


def test_needs_neither_ray_nor_the_environments_code(trained, tmp_path, monkeypatch):
    names = ["stock filtered, new", "stock, old", "mixed actions, new", "zoo_impala, old"]
    folders = [trained(name).folder for name in names]
    monkeypatch.setenv("PYTHONPATH", os.environ["PYTHONPATH"].split(os.pathsep)[0])
    shown = run_python("-c", ACT_WITHOUT_RAY, *folders, cwd=tmp_path)
    assert shown.split() == ["True"] * 4 + ["False"]


def test_a_connector_that_only_rllib_can_run(build_algo):
    config = config_for("new", (floats(1), Discrete(2)))
    config.env_runners(env_to_module_connector=lambda *_: PrevActionsPrevRewards(n_prev_rewards=1))
    with pytest.raises(ValueError, match=r"trained with PrevActionsPrevRewards.*from_checkpoint"):
        zoo.load(build_algo(zoo.configure(config.environment(observation_space=None), "zoo_fc")))


@pytest.mark.parametrize("name", [None, "zoo_lstm"])
def test_frames_are_stacked(build_algo, tmp_path, name):
    config = config_for("new", (floats(6, 5, 1), floats(2)))
    config.env_runners(
        env_to_module_connector=lambda *_: FrameStackingEnvToModule(num_frames=3),
        episode_lookback_horizon=3,
    )
    set_learner(config, learner_connector=lambda *_: FrameStackingLearner(num_frames=3))
    if name:
        zoo.configure(config, name, **small(name))
    else:
        config.rl_module(model_config={"conv_filters": [[4, 3, 2]]})
    run = train_and_save(build_algo(config), tmp_path / "run")
    episodes = greedy_episodes(run.algorithm)
    assert_plays(zoo.load(run.folder), episodes)
    assert_plays(zoo.load(run.algorithm), episodes)
    if name:
        zoo.load(run.folder).save(tmp_path / "policy.safetensors")
        assert_plays(zoo.load(tmp_path / "policy.safetensors"), episodes)


def test_mistakes_in_acting():
    agent = zoo.load(zoo.build("zoo_lstm", *MASKED, **small("zoo_lstm"), **PREVIOUS))
    good = {"observation": np.zeros(7), "action_mask": np.ones(5)}
    agent.act(good)
    for observation, reward, message in [
        ((good, {}), 0, "Pass the observation alone"),
        (good | {"observation": np.zeros(6)}, 0, r"shape \[6\].*shape \[7\]"),
        (good | {"observation": np.full(7, np.nan)}, 0, "'observation' holds NaN"),
        (good | {"action_mask": np.zeros(5)}, 0, "empty mask"),
        (good, None, "reads the previous reward"),
        ([good, good], [0, 0], r"Call reset\(\) before the batch size changes"),
    ]:
        with pytest.raises(ValueError, match=message):
            agent.act(observation, reward=reward)
