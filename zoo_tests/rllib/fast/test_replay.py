"""The flat replay buffers give the rows that RLlib's give, and step aside where they cannot."""

from collections import Counter

import numpy as np
import pytest
import torch
import tree
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from hypothesis import given
from hypothesis import strategies as st
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.dqn.torch.dqn_torch_learner import DQNTorchLearner
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.replay_buffers import EpisodeReplayBuffer

import zoo
from zoo.rllib.common.versions import set_learner
from zoo.rllib.default_stack.replay import UniformReplay
from zoo.rllib.fast import gate
from zoo.rllib.fast.replay import FlatReplay, PrioritizedFlatReplay
from zoo.training.rewards import scale_rewards
from zoo_tests.cases import CASES, Case
from zoo_tests.helpers import assert_trained, noise_config, small, weights_of, with_filter
from zoo_tests.older_ray.installed import since
from zoo_tests.runs import VECTOR, two_players

pytestmark = since("2.61", "the zoo leaves the replay to RLlib.")

UNIFORM, PRIORITIZED = "EpisodeReplayBuffer", "PrioritizedEpisodeReplayBuffer"
PATHS = "flat replay", "weight copy", "target update", "fused Adam", "gradient check"
NESTED = Dict(image=Box(0, 255, (4, 4, 1), np.uint8), more=Dict(x=Box(-1, 1, (2,), np.float64)))
DISCRETE, CONTINUOUS = (Case("zoo_fc", VECTOR[0], x) for x in (Discrete(3), Box(-2, 2, (2,))))


def config_for(case=DISCRETE, algorithm=DQNConfig, kind=UNIFORM, **settings):
    config = noise_config("new", case, algorithm).env_runners(rollout_fragment_length=4)
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=24)
    buffer = {"type": kind, "capacity": 500, "alpha": 0.6, "beta": 0.4}
    training = {"num_steps_sampled_before_learning_starts": 8, "train_batch_size_per_learner": 16}
    config.training(replay_buffer_config=buffer, **training | settings)
    return zoo.configure(config, case.model, **small(case.model))


def counting(name, first, length, ends=True):
    """A chunk whose observations, actions and rewards count up from `first`."""
    steps = np.arange(first, first + length + 1)
    return SingleAgentEpisode(
        name,
        observations=[*steps],
        actions=[*steps[:-1]],
        rewards=[*steps[:-1].astype(float)],
        terminated=ends,
        len_lookback_buffer=0,
    )


def rows_of(columns):
    leaves = [torch.as_tensor(x).double().flatten(1 if x.ndim > 1 else 0) for x in columns]
    return {tuple(row) for row in torch.column_stack(leaves).numpy().round(4)}


@pytest.mark.parametrize(
    ("case", "algorithm", "kind", "n_step"),
    [
        (CASES["vector and mask"], DQNConfig, UNIFORM, 3),
        (Case("zoo_fc", NESTED, MultiDiscrete([2, 3])), DQNConfig, PRIORITIZED, 2),
        (CONTINUOUS, SACConfig, UNIFORM, (1, 3)),
        (CONTINUOUS, SACConfig, PRIORITIZED, 1),
    ],
)
def test_the_rows_are_those_of_rllibs_buffer(build_algo, case, algorithm, kind, n_step):
    config = config_for(case, algorithm, kind).env_runners(num_envs_per_env_runner=2)
    ours = build_algo(config).local_replay_buffer
    with gate.switched_off("flat replay"):
        plain = build_algo(config)
    theirs, learner = plain.local_replay_buffer, plain.learner_group._learner
    theirs.rng = np.random.default_rng(0)
    for _ in range(3):
        chunks = plain.env_runner.sample()
        ours.add(chunks), theirs.add(chunks)
    assert any(chunk.is_done for chunk in theirs.episodes)
    settings = {"n_step": n_step, "gamma": 0.9, "beta": 0.4}
    drawn = theirs.sample(num_items=500, batch_length_T=0, sample_episodes=True, **settings)
    expected = learner._learner_connector(rl_module=learner.module, batch={}, episodes=drawn)
    expected, found = expected["default_policy"], ours.sample(500, **settings)
    assert found.keys() == expected.keys()
    assert rows_of(tree.flatten(found)) == rows_of(tree.flatten(expected))
    if case.observation_space is NESTED:
        assert found["obs"]["image"].dtype == np.uint8


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(1, 9), st.booleans()), min_size=1),
    st.integers(1, 20),
    st.integers(1, 4),
)
def test_a_full_ring_keeps_the_latest_steps_of_interleaved_episodes(chunks, capacity, n_step):
    buffer, episodes, steps, last_steps = FlatReplay(capacity, seed=0), {}, [], set()
    for index, (env, length, ends) in enumerate(chunks):
        name, first = episodes.pop(env, (str(index), 1000 * index))
        buffer.add(counting(name, first, length, ends))
        steps += range(first, first + length)
        if ends:
            last_steps.add(steps[-1])
        else:
            episodes[env] = name, first + length
    batch, kept = buffer.sample(400, n_step, gamma=0.5), set(steps[-capacity:])
    assert set(batch["obs"]) == kept
    for row, first in enumerate(batch["obs"]):
        window = [step for step in range(first, first + n_step) if step in kept]
        assert (batch["actions"][row], batch["new_obs"][row]) == (first, window[-1] + 1)
        assert batch["rewards"][row] == pytest.approx(sum(x / 2 ** (x - first) for x in window))
        assert batch["n_step"][row] == len(window)
        assert batch["terminateds"][row] == (window[-1] in last_steps)
    assert len(buffer._tails) <= capacity


def test_priorities_decide_the_odds_and_the_weights():
    buffer = PrioritizedFlatReplay(10, seed=0, alpha=0.5)
    buffer.add(counting("first", 0, 3))
    errors = np.array([1.0, 4.0, 16.0])
    buffer.update_priorities(errors[buffer.sample(100)["obs"]])
    buffer.add(counting("second", 3, 1))  # A new step gets the highest priority so far.
    batch, odds = buffer.sample(20_000, beta=0.5), np.array([1, 2, 4, 4])
    counts = Counter(batch["obs"])
    np.testing.assert_allclose([counts[i] / 20_000 for i in range(4)], odds / 11, atol=0.01)
    np.testing.assert_allclose(batch["weights"], odds[batch["obs"]] ** -0.5, rtol=1e-6)


def test_windows_that_no_episode_holds_are_an_error():
    buffer = PrioritizedFlatReplay(10, seed=0)
    buffer.add(counting("short", 0, 2))
    with pytest.raises(ValueError, match="Lower n_step"):
        buffer.sample(4, n_step=3)


def test_fractions_after_whole_numbers_are_kept():
    buffer, chunk = FlatReplay(10, seed=0), counting("fractions", 0, 1)
    chunk.set_observations(new_data=0.5, at_indices=0)
    buffer.add([counting("whole", 7, 1), chunk])
    assert set(buffer.sample(50)["obs"]) == {7, 0.5}


class InOrder:
    """Stands in for a buffer's generator, so that both kinds draw the latest steps."""

    def __init__(self):
        self.calls = 0

    def integers(self, count, size=None):
        picks = count - 1 - np.arange(self.calls, self.calls + (size or 1)) % 8
        self.calls += size or 1
        return picks if size else picks[0]


@pytest.mark.parametrize(
    ("case", "algorithm", "settings"),
    [
        (CASES["vector and mask"], DQNConfig, {"target_network_update_freq": 12, "tau": 0.5}),
        (Case("zoo_simba", VECTOR[0], CONTINUOUS.action_space), SACConfig, {"tau": 0.1}),
    ],
)
def test_a_run_gives_the_same_weights_and_metrics(build_algo, case, algorithm, settings):
    runs = []
    for off in ((), PATHS):
        with gate.switched_off(*off):
            built = build_algo(config_for(case, algorithm, **settings))
            assert isinstance(built.local_replay_buffer, FlatReplay) != bool(off)
            built.local_replay_buffer.rng, before = InOrder(), weights_of(built)
            result = [built.train() for _ in range(2)][-1]
        learned = built.learner_group._learner.module["default_policy"].state_dict()
        runs.append(
            (weights_of(built), dict(learned), built.env_runner.module.state_dict(), result)
        )
    (*ours, result), (*theirs, expected) = runs
    assert_trained(before, ours[0])
    tree.map_structure(lambda *x: np.testing.assert_allclose(*x, atol=1e-4), ours, theirs)
    for part in ("default_policy", "__all_modules__"):
        names = {name for name in expected["learners"][part] if "connector" not in name}
        assert names - {"td_error"} <= result["learners"][part].keys()
    for path in [
        ("num_env_steps_sampled_lifetime",),
        ("env_runners", "num_episodes_lifetime"),
        ("learners", "default_policy", "num_module_steps_trained_lifetime"),
        ("learners", "default_policy", "num_target_updates"),
        ("replay_buffer", "num_env_steps_sampled_lifetime"),
    ]:
        found, wanted = (dict(tree.flatten_with_path(x))[path] for x in (result, expected))
        assert found == wanted, path


def test_a_seed_repeats_a_prioritized_run_with_a_filter(build_algo):
    weights = []
    for _ in range(2):
        algorithm = build_algo(with_filter(config_for(kind=PRIORITIZED, n_step=2)))
        algorithm.train()
        weights.append(weights_of(algorithm))
    priorities = algorithm.local_replay_buffer._priorities
    assert len(np.unique(priorities)) > 5  # The TD errors have reached it.
    tree.map_structure(np.testing.assert_array_equal, *weights)


def test_a_seed_repeats_a_run_with_rllibs_own_buffer(build_algo):
    weights = []
    for _ in range(2):
        algorithm = build_algo(config_for().training(store_buffer_in_checkpoints=True))
        algorithm.train()
        weights.append(weights_of(algorithm))
    assert type(algorithm.local_replay_buffer) is UniformReplay
    tree.map_structure(np.testing.assert_array_equal, *weights)


def test_remote_env_runners_get_the_new_weights(build_algo):
    algorithm = build_algo(config_for().env_runners(num_env_runners=1))
    before = weights_of(algorithm)
    assert algorithm.train()["num_env_steps_sampled_lifetime"] == 24
    assert len(algorithm.local_replay_buffer) == 24
    [remote] = algorithm.env_runner_group.foreach_env_runner(
        lambda runner: runner.module.get_state(), local_env_runner=False
    )
    assert_trained({key: before[key] for key in remote}, remote)


class OwnBuffer(EpisodeReplayBuffer):
    pass


class OwnLearner(DQNTorchLearner):
    pass


def _replace_buffer(algorithm, **_):
    algorithm.local_replay_buffer = OwnBuffer()


ASIDE = {
    "memory": lambda: config_for(Case("zoo_gru", VECTOR[0], Discrete(3))),
    "a buffer": lambda: config_for(kind=f"{__name__}.OwnBuffer"),
    "a buffer from a callback": lambda: config_for().callbacks(
        on_algorithm_init=[lambda **_: None, _replace_buffer]
    ),
    "a connector": lambda: scale_rewards(config := config_for(), 0.5) or config,
    "a learner": lambda: set_learner(config_for(), learner_class=OwnLearner),
    "two agents": lambda: zoo.configure(two_players("new", DQNConfig), "zoo_fc", **small("zoo_fc")),
}


@pytest.mark.parametrize("reason", ASIDE)
def test_it_steps_aside(build_algo, reason):
    config = ASIDE[reason]().training(num_steps_sampled_before_learning_starts=8)
    config.reporting(min_sample_timesteps_per_iteration=12)
    algorithm = build_algo(config.training(train_batch_size_per_learner=8))
    assert isinstance(algorithm.local_replay_buffer, EpisodeReplayBuffer)
    assert algorithm.train()["learners"]
