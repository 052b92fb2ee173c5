"""The configs and other objects that users of a release pickled whole still work."""

import copy

import numpy as np
import pytest
import torch
import tree

import zoo
from zoo_tests.helpers import weights_of
from zoo_tests.older_ray.installed import opens_the_archives

from .archives import assert_plays, assert_same, expected_of, open_whole, play, stored


def as_arrays(tensors):
    return tree.map_structure(lambda tensor: tensor.numpy(force=True), tensors)


def run(model, batch):
    """An RLModule's or a ModelV2's own outputs and values. `zoo.load` would build another."""
    batch = tree.map_structure(torch.as_tensor, batch)
    if hasattr(model, "forward_inference"):
        return model.forward_inference(batch), model.compute_values(batch)
    return model(batch)[0], model.value_function()


@pytest.mark.parametrize("name", stored("configs/"))
@opens_the_archives
def test_a_config_loads_its_weights_and_trains(build_algo, folder):
    algorithm, expected = build_algo(open_whole(folder)), expected_of(folder)
    before = weights_of(algorithm)
    np.testing.assert_equal(before, expected["weights"])
    assert_plays(algorithm, expected)
    assert algorithm.train()["script_callbacks"]
    moved = [key for key, x in weights_of(algorithm).items() if not np.array_equal(x, before[key])]
    assert moved
    assert not any("critic" in key for key in moved)  # It is frozen.


@pytest.mark.parametrize("name", stored("configs/"))
@opens_the_archives
def test_a_config_can_be_configured_again(build_algo, folder):
    # The pending weights do not fit these layers, so the build would fail if they stayed.
    algorithm = build_algo(zoo.configure(open_whole(folder), "zoo_fc", fcnet_hiddens=[5]))
    assert {(5, 3), (3, 5)} & {array.shape for array in weights_of(algorithm).values()}
    summary = zoo.summary(algorithm)
    assert summary.trainable == summary.total
    assert algorithm.train()["script_callbacks"]


@pytest.mark.parametrize("name", stored("objects/module-") + stored("objects/model-"))
@opens_the_archives
class TestAModel:
    def test_computes_what_it_did(self, folder):
        model, expected = open_whole(folder), expected_of(folder)
        for version in (model, copy.deepcopy(model)):
            found = as_arrays(run(version, expected["batch"]))
            assert_same(found, (expected["outputs"], expected["values"]))

    def test_trains_on(self, folder):
        model, batch = open_whole(folder).train(), expected_of(folder)["batch"]
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
        before = run(model, batch)[1].sum()
        before.backward()
        optimizer.step()
        assert run(model, batch)[1].sum() < before

    def test_serves_the_public_functions(self, folder):
        model = open_whole(folder)
        assert_plays(model, expected_of(folder))
        assert not zoo.transfer(open_whole(folder), model).skipped
        before = zoo.summary(model).trainable
        zoo.freeze(model, "policy_head")
        assert zoo.summary(model).trainable < before


@pytest.mark.parametrize("name", stored("objects/agent-"))
@opens_the_archives
def test_an_agent_goes_on_with_its_episode(folder):
    agent, expected = open_whole(folder), expected_of(folder)
    assert_same(play(agent, expected["observations"]), expected["actions"])
    agent.reset()
    assert_same(play(agent, expected["observations"]), expected["after_reset"])
    action = agent.act(expected["observations"][0], reward=0.5, explore=True)
    assert agent.action_space.contains(action)


@pytest.mark.parametrize("name", stored("objects/report-"))
def test_a_report_says_what_it_did(folder):
    report, expected = open_whole(folder), expected_of(folder)
    assert {member: getattr(report, member) for member in expected["members"]} == expected[
        "members"
    ]
    assert str(report) == expected["text"]
    if hasattr(report, "_repr_html_"):
        assert "<table>" in report._repr_html_()


@pytest.mark.parametrize("name", stored("objects/env-"))
def test_a_wrapped_environment_steps_as_it_did(folder):
    env, expected = open_whole(folder), expected_of(folder)
    assert_same((env.reset(seed=0)[0], env.step(2)), (expected["first"], expected["step"]))
