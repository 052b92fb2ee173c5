"""Beside a policy that has no network, such as a random opponent, the others work as ever."""

import numpy as np
import pytest
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
from ray.rllib.examples._old_api_stack.policy.random_policy import RandomPolicy
from ray.rllib.examples.rl_modules.classes.random_rlm import RandomRLModule
from ray.rllib.policy.policy import PolicySpec

import zoo
from zoo_tests.api.test_fine_tuning import moved
from zoo_tests.helpers import STACKS, weights_of
from zoo_tests.runs import train_and_save, two_players

OBSERVATIONS = np.random.default_rng(0).normal(size=(50, 4))


class RuleModule(RandomRLModule):
    def get_state(self, *args, **kwargs):
        return {"rules": [[1], [2, 3]]}


class RulePolicy(RandomPolicy):
    def get_weights(self):
        return {"rules": [[1], [2, 3]]}


OPPONENTS = {"new": [RandomRLModule, RuleModule], "old": [RandomPolicy, RulePolicy]}


def config_with(opponent, **options):
    if opponent in OPPONENTS["new"]:
        specs = {"p0": RLModuleSpec(), "p1": RLModuleSpec(opponent)}
        config = two_players("new").rl_module(
            rl_module_spec=MultiRLModuleSpec(rl_module_specs=specs)
        )
        options["module_id"] = "p0"
    else:
        config = two_players("old")
        config.multi_agent(policies={"p0": PolicySpec(), "p1": PolicySpec(opponent)})
    config.multi_agent(policies_to_train=["p0"]).callbacks(zoo.SummaryCallback)
    return zoo.configure(config, "zoo_fc", fcnet_hiddens=[4], **options)


@pytest.fixture(
    scope="module",
    params=[kind for stack in STACKS for kind in OPPONENTS[stack]],
    ids=lambda kind: kind.__name__,
)
def opponent(request):
    return request.param


@pytest.fixture(scope="module")
def run(ray_cluster, tmp_path_factory, opponent):
    algorithm = config_with(opponent).build_algo()
    yield train_and_save(algorithm, tmp_path_factory.mktemp("checkpoint"))
    algorithm.stop()


def test_the_summary(run, opponent):
    for source in (run.algorithm, run.folder, config_with(opponent, weights=run.folder)):
        summary = zoo.summary(source)
        assert summary.total == summary.trainable == 2 * (4 * 4 + 4) + (4 * 2 + 2) + (4 + 1)
        assert summary.sections["p1"].model == opponent.__name__
        assert "no torch or Keras weights" in str(summary)


def test_loading(run, opponent):
    expected = zoo.load(run.algorithm, "p0").act(OBSERVATIONS)
    for source in run:
        for module_id in ("p0", None):
            np.testing.assert_equal(zoo.load(source, module_id).act(OBSERVATIONS), expected)
        with pytest.raises(ValueError, match=f"{opponent.__name__}, which has no torch or Keras"):
            zoo.load(source, "p1")


def test_weights_transfer_and_freezing(run, opponent, build_algo, capsys):
    algorithm, trained = (
        build_algo(config_with(opponent, weights=run.folder)),
        weights_of(run.algorithm, "p0"),
    )
    assert f"p1: {opponent.__name__}" in capsys.readouterr().out
    np.testing.assert_equal(weights_of(algorithm, "p0"), trained)

    zoo.freeze(algorithm, "hidden")
    algorithm.train()
    assert moved(trained, weights_of(algorithm, "p0")) == {"policy_head", "value_head"}
    zoo.unfreeze(algorithm)
    assert zoo.summary(algorithm).trainable == zoo.summary(algorithm).total

    assert not zoo.transfer(run.algorithm, algorithm).skipped
    np.testing.assert_equal(weights_of(algorithm, "p0"), trained)
    with pytest.raises(ValueError, match=r"'p1' has no zoo model\. These have one: p0"):
        zoo.freeze(algorithm, "hidden", module_id="p1")
    with pytest.raises(ValueError, match="no torch or Keras weights"):
        zoo.transfer(run.folder, algorithm, source_id="p1")
