"""A checkpoint that lacks any one file or folder is refused, or acts as the whole one does."""

import shutil
from contextlib import contextmanager
from dataclasses import asdict

import numpy as np
import pyarrow
import pytest
from pyarrow import parquet
from ray.rllib.algorithms.bc import BCConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter

import zoo
from zoo.rllib.config.configured import pending_sources
from zoo_tests.helpers import STACKS, with_filter
from zoo_tests.older_ray.installed import since
from zoo_tests.runs import SCALED, config_for, train_and_save, two_players

from .played import config_of, played

pytestmark = pytest.mark.usefixtures("ray_cluster")

MODULE = "learner_group/learner/rl_module/default_policy"


@contextmanager
def without(path, spare):
    path.rename(spare)
    try:
        yield
    finally:
        spare.rename(path)


def actions_of(source, module_id=None):
    agent = zoo.load(source, module_id)
    agent.observation_space.seed(0)
    observations = [agent.observation_space.sample() for _ in range(4)]
    return [agent.act(observations, reward=np.ones(4)) for _ in range(2)]


def given_by(config):
    """All that `weights=` hands on to the build."""
    return {
        key: (
            source.weights,
            source.options,
            asdict(source.preprocessing) | {"observation_space": None},
        )
        for key, source in pending_sources(config).items()
    }


def uses_of(configure, *module_ids):
    return {
        **{
            f"load {key or ''}".strip(): lambda folder, key=key: actions_of(folder, key)
            for key in module_ids or [None]
        },
        "weights": lambda folder: given_by(configure(weights=folder)),
        "summary": lambda folder: str(zoo.summary(folder)),
    }


def refusals(folder, tmp_path, uses):
    """For each use, the paths that it cannot do without. Lacking any other, it gives the same."""
    copy = shutil.copytree(folder, tmp_path / "copy")
    whole = {name: use(copy) for name, use in uses.items()}
    refused = {name: set() for name in uses}
    for path in sorted(copy.rglob("*")):
        with without(path, tmp_path / "spare"):
            for name, use in uses.items():
                try:
                    np.testing.assert_equal(use(copy), whole[name], f"{name}, without {path}")
                except FileNotFoundError as error:
                    if "incomplete" not in str(error):
                        raise
                    refused[name].add(str(path.relative_to(copy)))
    return refused


@pytest.mark.parametrize("stack", STACKS)
def test_a_model_with_a_memory_and_a_filter(stack, tmp_path, tmp_path_factory):
    setup = "zoo_lstm", stack, "filtered"
    uses = uses_of(lambda **source: config_of(*setup, **source))
    for refused in refusals(played(setup, tmp_path_factory).folder, tmp_path, uses).values():
        assert {"new": "env_runner", "old": "policies"}[stack] in refused
        assert "algorithm_state.pkl" not in refused


@pytest.mark.one_in(2)
def own_policy(agent, *_, **__):
    return f"p{agent}"


@pytest.mark.parametrize("stack", STACKS)
def test_several_policies(build_algo, tmp_path, stack):
    def configure(**source):
        config = with_filter(two_players(stack), lambda: MeanStdFilter(multi_agent=True))
        config.multi_agent(policy_mapping_fn=own_policy)  # A lambda would not be run.
        return zoo.configure(config, "zoo_fc", fcnet_hiddens=[4], **source)

    run = train_and_save(build_algo(configure()), tmp_path / "whole")
    refused = refusals(run.folder, tmp_path, uses_of(configure, "p0", "p1"))
    second = {"new": "learner_group/learner/rl_module/p1", "old": "policies/p1"}[stack]
    assert [name for name in refused if second not in refused[name]] == ["load p0"]

    shutil.rmtree(run.folder / second)
    with pytest.raises(FileNotFoundError, match=r"incomplete.*p1"):
        zoo.load(run.folder)


@pytest.mark.one_in(2)
@pytest.mark.parametrize("stack", STACKS)
@since("2.45", "The driver always has an env runner.")
def test_remote_env_runners(build_algo, tmp_path, stack):
    def configure(**source):
        config = with_filter(config_for(stack, SCALED))
        config.env_runners(num_env_runners=1, create_local_env_runner=False)
        return zoo.configure(config, "zoo_fc", fcnet_hiddens=[4], **source)

    run = train_and_save(build_algo(configure()), tmp_path / "whole")
    np.testing.assert_equal(actions_of(run.folder), actions_of(run.algorithm))
    needed = {"new": "env_to_module_connector", "old": "policies"}[stack]
    assert needed in refusals(run.folder, tmp_path, uses_of(configure))["load"]


def test_an_offline_run_needs_no_env_runner(build_algo, tmp_path):
    step = {"obs": [10.0] * 3, "new_obs": [10.0] * 3, "actions": [0.0, 1.0], "rewards": 0.0}
    parquet.write_table(pyarrow.Table.from_pylist([step]), tmp_path / "steps.parquet")

    def configure(**source):
        config = BCConfig().offline_data(input_=[str(tmp_path / "steps.parquet")])
        config.environment(observation_space=SCALED[0], action_space=SCALED[1])
        config.environment(normalize_actions=False).offline_data(dataset_num_iters_per_learner=1)
        return zoo.configure(config, "zoo_fc", fcnet_hiddens=[4], **source)

    build_algo(configure()).save(str(tmp_path / "whole"))
    assert not (tmp_path / "whole/env_runner").exists()
    refused = refusals(tmp_path / "whole", tmp_path, uses_of(configure))
    assert "class_and_ctor_args.pkl" in refused["load"]


def test_a_modules_own_folder(trained, tmp_path, caplog):
    folder = shutil.copytree(trained("zoo_fc, new").folder, tmp_path / "whole")
    shutil.rmtree(folder / "env_runner")
    with pytest.raises(FileNotFoundError, match=r"incomplete.*env_runner.*copy .* elsewhere"):
        zoo.load(folder / MODULE)

    alone = shutil.copytree(folder / MODULE, tmp_path / "alone")
    refused = refusals(alone, tmp_path, {"load": actions_of})
    assert refused["load"] == {"class_and_ctor_args.pkl", "module_state.pkl"}
    assert "does not say how it was run" in caplog.text
