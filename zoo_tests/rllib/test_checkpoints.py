"""A checkpoint opens in a fresh process, and gives the same outputs there."""

import pytest
import torch
import tree

import zoo
from zoo_tests.cases import CASES
from zoo_tests.helpers import (
    ROUTES,
    STACKS,
    assert_trained,
    model_of,
    noise_config,
    outputs_of,
    run_python,
    small,
    use,
    weights_of,
)
from zoo_tests.own_network import Lopsided

# Only a plain string needs the zoo imported first, so those come last.
OPEN_ALL = """
import sys
from pathlib import Path

import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core.rl_module import RLModule
from ray.rllib.policy.policy import Policy

for folder in map(Path, sys.argv[1:]):
    if (folder / "policies").exists():
        alone = Policy.from_checkpoint(str(folder / "policies/default_policy")).model
    else:
        alone = RLModule.from_checkpoint(folder / "learner_group/learner/rl_module/default_policy")
    algorithm = Algorithm.from_checkpoint(str(folder))

    from zoo_tests.helpers import model_of, outputs_of

    torch.save([tuple(outputs_of(m)) for m in (alone, model_of(algorithm))], folder / "opened.pt")
    algorithm.train()
    algorithm.stop()
"""


@pytest.mark.one_in(4)
def test_opens_in_a_fresh_process(build_algo, own_registry, tmp_path):
    zoo.register("lopsided", Lopsided)
    runs = [(stack, "lopsided") for stack in STACKS] + [(route, "zoo_lstm") for route in ROUTES]
    expected = {}
    for route, name in runs:
        options = small(name) | ({"lstm_use_prev_action": True} if name == "zoo_lstm" else {})
        config = use(noise_config(route, CASES["narrow image"]), route, name, **options)
        algorithm = build_algo(config)
        algorithm.train()
        folder = tmp_path / f"{route}-{name}"
        algorithm.save(str(folder))
        expected[folder] = tuple(outputs_of(model_of(algorithm)))

    run_python("-c", OPEN_ALL, *expected)
    for folder, outputs in expected.items():
        for opened in torch.load(folder / "opened.pt"):
            torch.testing.assert_close(
                tree.flatten(opened), tree.flatten(outputs), rtol=0, atol=1e-6
            )


@pytest.mark.parametrize("stack", STACKS)
def test_restores_and_trains_on(build_algo, tmp_path, stack):
    config = use(noise_config(stack, CASES["board"]), stack, "zoo_masked", fcnet_hiddens=[8])
    first, second = build_algo(config), build_algo(config)
    first.train()
    first.save(str(tmp_path))
    second.restore(str(tmp_path))
    torch.testing.assert_close(weights_of(second), weights_of(first), rtol=0, atol=0)
    second.train()
    assert_trained(weights_of(first), weights_of(second))
