"""Actions that point, depend or are bounded, under RLlib. The tasks raise on an illegal one."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Tuple
from ray.rllib.algorithms.algorithm import Algorithm

import zoo
from zoo.cli import main
from zoo.rllib.common.algorithms import ALGORITHMS
from zoo_tests.acting.test_onnx import assert_matches_torch
from zoo_tests.cases import Case, floats
from zoo_tests.choosing import TASKS, Jobs, Workshop, score
from zoo_tests.helpers import STACKS, base_config, noise_config, small, use, weights_of
from zoo_tests.rllib.test_algorithms import replaying
from zoo_tests.structures import KINDS, shaken


def train_until(algorithm, env, goal, iterations):
    assert score(zoo.load(algorithm), env, 50) < 0.7
    for _ in range(iterations):
        algorithm.train()
        if score(zoo.load(algorithm), env, 50) >= goal:
            return
    pytest.fail(f"It ends at {score(zoo.load(algorithm), env, 50)}.")


@pytest.mark.one_in(4)
@pytest.mark.parametrize("task", TASKS)
def test_the_default_model_learns_and_plays_at_a_larger_size(build_algo, task):
    name, env, options, larger = TASKS[task]
    config = base_config("new", env).env_runners(num_envs_per_env_runner=16)
    config.training(train_batch_size=512, minibatch_size=128, use_kl_loss=False)
    algorithm = build_algo(zoo.configure(config, name, **options))
    train_until(algorithm, env(), goal=0.98, iterations=20_000 // 512)

    env = env(larger)
    module = zoo.build(name, env.observation_space, env.action_space, **options)
    assert score(zoo.load(module), env, 50) < 0.7
    assert zoo.transfer(algorithm, module).skipped == {}
    assert score(zoo.load(module), env, 50) >= 0.9


@pytest.mark.one_in(3)
@pytest.mark.parametrize(("name", "stack"), [("PPO", "old"), ("DQN", "new"), ("SAC", "new")])
def test_other_losses_learn_to_point(build_algo, name, stack):
    if name in ("DQN", "SAC"):
        config = replaying(ALGORITHMS[name], Jobs, size=4)
    else:
        config = base_config(stack, Jobs, ALGORITHMS[name], size=4).training(lr=5e-3)
        config.reporting(min_sample_timesteps_per_iteration=256)
    options = TASKS["set"][2] | {"width": 16, "depth": 0, "fcnet_hiddens": [16]}
    train_until(
        build_algo(zoo.configure(config, "zoo_set", **options)), Jobs({"size": 4}), 0.9, 200
    )


def test_no_illegal_pair_is_drawn(build_algo, tmp_path):
    config = base_config("new", Workshop)
    algorithm = build_algo(zoo.configure(config, "zoo_set", **small("zoo_set") | TASKS["pairs"][2]))
    before, key = weights_of(algorithm), "policy_head.assignee_tokens_after_tokens.score.weight"
    for _ in range(3):
        algorithm.train()
    assert np.abs(weights_of(algorithm)[key] - before[key]).max() > 0
    algorithm.save(str(tmp_path))
    assert score(zoo.load(tmp_path), Workshop(), 20) == score(zoo.load(algorithm), Workshop(), 20)


@pytest.mark.parametrize("stack", STACKS)
def test_training_sees_the_distribution_that_acted(build_algo, tmp_path, stack):
    case = Case("", floats(3), Tuple([Box(0, 5, (2,)), MultiDiscrete([3, 2]), Discrete(4)]))
    options = {"depends_on": {0: "1/1", 1: 2}, "action_distribution": "beta", **small("zoo_lstm")}
    config = noise_config(stack, case).training(lr=0)
    algorithm = build_algo(zoo.configure(config, "zoo_lstm", lstm_use_prev_action=True, **options))
    result = algorithm.train()
    if stack == "new":
        assert abs(result["learners"]["default_policy"]["mean_kl_loss"]) < 1e-6
    else:
        assert abs(result["info"]["learner"]["default_policy"]["learner_stats"]["kl"]) < 1e-6
    algorithm.save(str(tmp_path))
    restored = Algorithm.from_checkpoint(str(tmp_path))
    assert restored.train()["training_iteration"] == 2
    restored.stop()


def test_a_plain_string_names_the_distribution(build_algo):
    config = use(base_config("old", Workshop), "string", "zoo_fc", depends_on={"assignee": "job"})
    with pytest.raises(ValueError, match="'custom_action_dist': 'zoo_actions'"):
        config.build_algo()
    config.training(model={"custom_action_dist": "zoo_actions"})
    assert build_algo(config).train()["training_iteration"] == 1


@pytest.mark.parametrize("name", ["APPO", "IMPALA"])
def test_the_old_stack_splits_a_multidiscrete(build_algo, name):
    def configured(actions):
        config = noise_config("old", Case("", floats(3), actions), ALGORITHMS[name])
        return zoo.configure(config, "zoo_fc", depends_on={1: 0})

    with pytest.raises(ValueError, match="Make the action space a Tuple"):
        build_algo(configured(MultiDiscrete([2, 3])))
    assert build_algo(configured(Tuple([Discrete(2), Discrete(3)]))).train()


def test_a_frozen_tower_keeps_its_tokens(build_algo):
    config = zoo.configure(base_config("new", Jobs), "zoo_set", freeze="hidden", **TASKS["set"][2])
    algorithm = build_algo(config)
    before = weights_of(algorithm)
    algorithm.train()
    moved = {key for key, x in weights_of(algorithm).items() if not np.array_equal(x, before[key])}
    layers = {key.partition(".")[0] for key in moved}
    assert layers == {"policy_head", "value_head", "value_normalizer"}


class Dose(gymnasium.Env):
    """The best dose lies near the upper bound."""

    observation_space, action_space = floats(1), Box(10, 20, (1,))

    def __init__(self, config=None):
        pass

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert 10 < action[0] < 20
        return self.reset()[0], 1 - abs(action[0] - 19) / 5, True, False, {}


@pytest.mark.one_in(2)
@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("stack", STACKS)
def test_a_beta_learns_in_the_environments_units(build_algo, stack, normalize):
    config = base_config(stack, Dose).environment(normalize_actions=normalize)
    zoo.configure(config.training(lr=0.1), "zoo_fc", action_distribution="beta", fcnet_hiddens=[])
    train_until(build_algo(config), Dose(), goal=0.9, iterations=40)


@pytest.mark.one_in(4)
@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_onnx(tmp_path, kind):
    name, space, choice, options = KINDS[kind](4)
    options |= {"points_to": {1: options["points_to"]}, "depends_on": {0: 1}}
    actions = Tuple([Box(10, 20, (2,)), choice])
    shaken(name, space, actions, options, action_distribution="beta").save_to_path(tmp_path / "m")
    assert main(["export", str(tmp_path / "m"), "--out", str(tmp_path / "m.onnx")]) == 0
    space.seed(0)
    seen = [space.sample() for _ in range(5)]
    empty = {key: np.zeros_like(x) for key, x in seen[0].items()}
    for rows in (seen, [empty]):
        assert_matches_torch(tmp_path / "m", tmp_path / "m.onnx", [(rows, [0] * len(rows))])
