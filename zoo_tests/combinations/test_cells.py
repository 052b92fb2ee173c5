"""Every cell of the pairwise cover trains briefly, and is held to one oracle."""

import time
from typing import NamedTuple

import numpy as np
import pytest
from ray.rllib.algorithms.algorithm import Algorithm

import zoo
from zoo.cli import main
from zoo.rllib.policies.copies import wait_for_learners
from zoo_tests.helpers import weights_of

from . import oracle, recording
from .cells import CELLS, OFFLINE
from .configs import WITH_EXTRA_LOSS, config_for, write_demonstrations
from .onnx_agent import OnnxAgent
from .workshop import ONLY_POLICY, TWO_POLICIES, Workshop, action_parts

ITERATIONS = 3


class Source(NamedTuple):
    """A trained policy, with its greedy episodes and the record of their steps."""

    algorithm: Algorithm
    checkpoint: str
    episodes: list
    acted: dict


@pytest.fixture(autouse=True)
def _set_up(own_registry, monkeypatch):
    monkeypatch.setattr(Workshop, "random", np.random.default_rng(0))
    for name, network in WITH_EXTRA_LOSS.items():
        zoo.register(name, network)


@pytest.mark.parametrize("cell", CELLS, ids=str)
@pytest.mark.one_in(2)
def test_acting_learning_and_loading_agree(build_algo, tmp_path, cell):
    parts, is_offline = action_parts(cell), cell.algorithm in OFFLINE
    policy_ids = TWO_POLICIES if cell.two_agents else [ONLY_POLICY]
    if cell.weights or is_offline:
        source = train_source(build_algo, cell, parts, tmp_path / "source")
        write_demonstrations(source.episodes, tmp_path / "demonstrations.parquet")
    weights = source.checkpoint if cell.weights else None
    algorithm = build_algo(config_for(cell, parts, weights, tmp_path / "demonstrations.parquet"))
    if cell.weights:
        for policy_id in policy_ids:
            assert_starts_as(source, algorithm, policy_id, cell, parts)
    elif is_offline:  # Its learner can agree only with the policy that demonstrated.
        algorithm.learner_group.set_weights(source.algorithm.learner_group.get_weights())

    before = {policy_id: weights_of(algorithm, policy_id) for policy_id in policy_ids}
    acted = source.acted if is_offline else recording.record_acting(algorithm.env_runner)
    if cell.stack == "default":
        on_learners(algorithm, recording.record_learner)
    else:
        algorithm.env_runner.foreach_policy(recording.record_policy)
    for _ in range(1 if is_offline else ITERATIONS):
        for policy_id, passes in train_once(algorithm, cell, policy_ids):
            oracle.assert_learns_from_what_acted(cell, parts, acted[policy_id], passes)

    if cell.two_learners:
        np.testing.assert_equal(*on_learners(algorithm, lambda learner: learner.module.get_state()))
    episodes = greedy_episodes(algorithm)
    algorithm.save(str(tmp_path / "run"))
    for policy_id in policy_ids:
        oracle.assert_only_free_layers_moved(
            cell, before[policy_id], weights_of(algorithm, policy_id)
        )
        # An export takes seconds, so one policy stands for both.
        for agent in agents_of(
            tmp_path / "run", policy_id, cell.onnx and policy_id == policy_ids[-1]
        ):
            oracle.assert_replays(agent, episodes[policy_id], cell.critic_keys)


def train_source(build_algo, cell, parts, folder):
    plain = {"freeze": False, "two_agents": False, "two_learners": False}
    algorithm = build_algo(
        config_for(cell._replace(algorithm="PPO", stack="default", **plain), parts)
    )
    algorithm.train()
    algorithm.save(str(folder))
    acted = recording.record_acting(algorithm.eval_env_runner, "forward_inference")
    return Source(algorithm, str(folder), greedy_episodes(algorithm)[ONLY_POLICY], acted)


def assert_starts_as(source, algorithm, policy_id, cell, parts):
    if cell.stack != "tensorflow":  # Keras lays its weights out otherwise.
        ours = weights_of(algorithm, policy_id)
        for name, array in weights_of(source.algorithm).items():
            is_its_own = cell.algorithm == "SAC" and name.startswith(("critic", "value_head"))
            has_no_place = name.startswith("value_normalizer") and name not in ours
            if not (is_its_own or has_no_place):
                np.testing.assert_array_equal(ours[name], array, name)
    if cell.algorithm != "SAC" or "power" not in parts:  # SAC squashes its means.
        oracle.assert_replays(zoo.load(algorithm, policy_id), source.episodes, cell.critic_keys)


def train_once(algorithm, cell, policy_ids):
    """The passes that each learner has made with each policy, beside the policy's ID."""

    def for_each_recorder(function):
        if cell.stack == "default":
            return on_learners(algorithm, function)
        return [function(algorithm.get_policy(policy_id)) for policy_id in policy_ids]

    algorithm.train()
    if cell.algorithm in ("APPO", "IMPALA"):
        if cell.two_learners:  # A call samples one learner's share.
            algorithm.train()
        # They learn in a thread. It is kept in step, so that each batch meets its own weights.
        deadline = time.monotonic() + 60
        while not all(for_each_recorder(lambda recorder: bool(recorder.record))):
            assert time.monotonic() < deadline, "the learner has not run"
            time.sleep(0.05)
        wait_for_learners(algorithm)
        if cell.stack == "default":
            algorithm.env_runner_group.sync_weights(
                from_worker_or_learner_group=algorithm.learner_group, inference_only=True
            )
    passes = [
        item for record in for_each_recorder(recording.take_record) for item in record.items()
    ]
    assert sorted(key for key, _ in passes) == sorted(policy_ids * (2 if cell.two_learners else 1))
    return passes


def on_learners(algorithm, function):
    results = [result.get() for result in algorithm.learner_group.foreach_learner(function)]
    assert len(results) == max(1, algorithm.config.num_learners)
    for result in results:
        if isinstance(result, Exception):
            raise result
    return results


def greedy_episodes(algorithm):
    """By policy, as the environment saw them."""
    Workshop.episodes.clear()
    algorithm.evaluate()
    return {
        key: [steps for own, steps in Workshop.episodes if own == key]
        for key in [ONLY_POLICY, *TWO_POLICIES]
    }


def agents_of(checkpoint, policy_id, with_onnx):
    """One for each way out."""
    file = checkpoint.parent / f"{policy_id}.safetensors"
    zoo.load(checkpoint, policy_id).save(file)
    yield zoo.load(checkpoint, policy_id)
    yield zoo.load(file)
    if with_onnx:
        file = file.with_suffix(".onnx")
        assert main(["export", str(checkpoint), "--module-id", policy_id, "--out", str(file)]) == 0
        yield OnnxAgent(file)
