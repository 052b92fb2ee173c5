"""Under onnxruntime, an exported policy plays whole episodes as torch does."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
import tree
from ray.rllib.utils.spaces.space_utils import batch as stack

import zoo
from zoo.acting.batches import Reader, as_tensors, zeros
from zoo.cli import main
from zoo.rllib.policies.actors import open_actor
from zoo_tests.cases import CASES
from zoo_tests.helpers import small
from zoo_tests.runs import MASKED, VECTOR, greedy_episodes


def named(**nested):
    return {"/".join(map(str, path)): np.asarray(x) for path, x in tree.flatten_with_path(nested)}


def assert_matches_torch(folder, file, steps):
    """`steps` holds a list of observations and a list of rewards for each step."""
    session, actor = onnxruntime.InferenceSession(file), open_actor(folder, None, None)
    rows = len(steps[0][0])
    metadata = session.get_modelmeta().custom_metadata_map
    state = actor.initial_state(rows)
    previous = {column: zeros(space, rows) for column, space in actor.previous_columns.items()}
    feed = named(**previous)
    feed |= {
        name: np.float32([json.loads(metadata[name])] * rows) for name in named(state_in=state)
    }
    for observations, rewards in steps:
        space = actor.observation_space
        batch = as_tensors(space, Reader(space)(stack(observations))[0])
        if "prev_rewards" in previous:
            previous["prev_rewards"] = torch.tensor(rewards, dtype=torch.float32)
            feed["prev_rewards"] = np.float32(rewards)
        with torch.no_grad():
            action, step = actor(batch, previous, state, with_value=True)
        names = [output.name for output in session.get_outputs()]
        outputs = dict(zip(names, session.run(None, feed | named(obs=batch)), strict=True))
        expected = named(action=action, logits=step.logits, value=step.value, state_out=step.state)
        for name, array in expected.items():
            np.testing.assert_allclose(outputs[name], array, atol=1e-4, rtol=0, err_msg=name)

        state = step.state
        if "prev_actions" in previous:
            previous["prev_actions"] = step.action
        for name, array in outputs.items():
            back = name.replace("state_out", "state_in").replace("raw_action", "prev_actions")
            if back in feed:
                feed[back] = array


@pytest.mark.one_in(3)
@pytest.mark.parametrize(
    "name",
    [
        "zoo_fc, new",
        "zoo_masked, old",
        "zoo_impala, new",
        "zoo_lstm, new",
        "mixed actions, old",
        "stock nested, new",
        "stock filtered, old",
    ],
)
def test_whole_episodes_at_any_batch_size(trained, tmp_path, name):
    run, file = trained(name), tmp_path / "policy.onnx"
    assert main(["export", str(run.folder), "--out", str(file)]) == 0
    episodes = greedy_episodes(run.algorithm)
    for rows in ([max(episodes, key=len)], episodes[:3]):
        steps = [
            ([observation for observation, _, _ in step], [reward for _, reward, _ in step])
            for step in zip(*rows, strict=False)
        ]
        assert_matches_torch(run.folder, file, steps)


@pytest.mark.one_in(3)
@pytest.mark.parametrize("case", ["every kind of part", "mask of discretes", "mask of two axes"])
def test_unusual_spaces(tmp_path, case):
    name, observations, actions = CASES[case]
    zoo.build(name, observations, actions, fcnet_hiddens=[8]).save_to_path(tmp_path / "module")
    assert main(["export", str(tmp_path / "module"), "--out", str(tmp_path / "policy.onnx")]) == 0
    observations.seed(0)
    steps = [([observations.sample() for _ in range(5)], None)]
    assert_matches_torch(tmp_path / "module", tmp_path / "policy.onnx", steps)


def test_it_overwrites_no_file_unasked(tmp_path, capsys):
    file = tmp_path / "policy.onnx"
    file.write_text("mine")
    assert main(["export", str(tmp_path), "--out", str(file)]) == 2
    assert "--force" in capsys.readouterr().err
    assert main(["export", str(tmp_path), "--out", str(file), "--force"]) == 2
    assert "not an RLlib checkpoint" in capsys.readouterr().err
    assert file.read_text() == "mine"


@pytest.mark.one_in(2)
@pytest.mark.parametrize("name", ["zoo_gated", "zoo_lstm"])
def test_a_gate(tmp_path, name):
    options = small(name) | {"gate": {"key": "observation", "index": 0, "above": 0}}
    zoo.build(name, *MASKED, **options).save_to_path(tmp_path / "module")
    assert main(["export", str(tmp_path / "module"), "--out", str(tmp_path / "policy.onnx")]) == 0
    MASKED[0].seed(0)
    steps = [([MASKED[0].sample() for _ in range(5)], None) for _ in range(4)]
    assert_matches_torch(tmp_path / "module", tmp_path / "policy.onnx", steps)


def test_a_gate_that_cannot_be_exported(tmp_path, capsys):
    module = zoo.build("zoo_gated", *VECTOR, gate=lambda x: x.numpy()[:, 0] > 0)
    module.save_to_path(tmp_path / "module")
    out = str(tmp_path / "policy.onnx")
    assert main(["export", str(tmp_path / "module"), "--trust", "--out", out]) == 2
    assert "only torch operations" in capsys.readouterr().err
