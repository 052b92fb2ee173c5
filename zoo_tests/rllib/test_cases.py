"""Users' spaces train and evaluate greedily. `Noise` raises on any illegal action."""

import math

import pytest
from gymnasium.spaces import Dict, Discrete
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.impala import IMPALAConfig

from zoo_tests.cases import CASES, Case, flags, floats, pixels
from zoo_tests.helpers import (
    ROUTES,
    STACKS,
    assert_trained,
    in_turn,
    noise_config,
    small,
    use,
    weights_of,
)


def train_and_evaluate(build_algo, route, case, **options):
    config = (
        noise_config(route, case)
        .env_runners(num_envs_per_env_runner=2)
        .training(entropy_coeff=0.01)
        .evaluation(
            evaluation_interval=1, evaluation_duration=3, evaluation_config={"explore": False}
        )
    )
    algorithm = build_algo(use(config, route, case.model, **small(case.model), **options))
    before = weights_of(algorithm)
    result = algorithm.train()
    assert_trained(before, weights_of(algorithm))
    assert math.isfinite(result["evaluation"]["env_runners"]["episode_return_mean"])

    if route == "new":
        stats = result["learners"]["default_policy"]
    else:
        stats = result["info"]["learner"]["default_policy"]["learner_stats"]
    kl = stats["mean_kl_loss" if route == "new" else "kl"]
    assert all(map(math.isfinite, [stats["total_loss"], stats["entropy"], kl]))


@pytest.mark.parametrize(("case", "route"), in_turn(CASES, ROUTES))
def test_ppo(build_algo, case, route):
    train_and_evaluate(build_algo, route, CASES[case])


@pytest.mark.parametrize(
    ("case", "route"), in_turn([name for name in CASES if CASES[name].model == "zoo_lstm"], ROUTES)
)
def test_previous_action_and_reward(build_algo, case, route):
    options = {"lstm_use_prev_action": True, "lstm_use_prev_reward": True}
    train_and_evaluate(build_algo, route, CASES[case], **options)


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize(
    "case",
    [
        Case("zoo_masked", Dict(observation=floats(5), action_mask=flags(5)), Discrete(5)),
        Case("zoo_impala", pixels(210, 160, 3), Discrete(2)),
    ],
    ids=["unsorted keys", "Atari screen"],
)
def test_what_the_preprocessor_would_spoil(build_algo, case, stack):
    train_and_evaluate(build_algo, stack, case)


@pytest.mark.parametrize(
    ("case", "algorithm", "stack"),
    [
        ("image and vectors", APPOConfig, "new"),
        ("flat mask of components", APPOConfig, "old"),
        ("mask for each part", IMPALAConfig, "new"),
        ("offset", IMPALAConfig, "old"),
        ("several images", IMPALAConfig, "old"),
    ],
)
def test_asynchronous_algorithms(build_algo, case, algorithm, stack):
    case = CASES[case]
    options = small(case.model)
    if case.model == "zoo_lstm":
        options |= {"lstm_use_prev_action": True, "lstm_use_prev_reward": True, "max_seq_len": 5}
    algorithm = build_algo(use(noise_config(stack, case, algorithm), stack, case.model, **options))
    before = weights_of(algorithm)
    # The learner is a thread, so the first iterations may end before its first update.
    for _ in range(50):
        algorithm.train()
        after = weights_of(algorithm)
        if (after["value_head.bias"] != before["value_head.bias"]).any():
            break
    assert_trained(before, weights_of(algorithm))
