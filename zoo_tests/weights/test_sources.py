"""Weights from outside RLlib, and `zoo.Source`."""

import gymnasium
import numpy as np
import pytest
import safetensors.torch
import stable_baselines3
import tf_keras
import torch
from gymnasium.spaces import Discrete
from torch import nn

import zoo
from zoo_tests.cases import floats
from zoo_tests.helpers import assert_close, weights_of
from zoo_tests.own_models.models import Plain
from zoo_tests.runs import VECTOR, config_for
from zoo_tests.structures import run

RENAME = {"body.0": "actor.layers.0", "pi": "policy_head"}


class Cloned(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.pi = nn.Sequential(nn.Linear(7, 4), nn.Tanh()), nn.Linear(4, 5)
        self.pixels = nn.Linear(4, 5)


def target():
    return zoo.build("zoo_fc", *VECTOR, fcnet_hiddens=[4])


def written(write, name):
    def make(model, folder):
        write(model.state_dict(), folder / name)
        return str(folder / name)

    return make


@pytest.mark.parametrize(
    "form",
    [
        lambda model, _: model,
        lambda model, _: model.state_dict(),
        lambda model, _: {name: x.numpy() for name, x in model.state_dict().items()},
        written(torch.save, "weights.pt"),
        written(safetensors.torch.save_file, "weights.safetensors"),
    ],
)
def test_each_form_gives_the_same_outputs(form, tmp_path):
    model, module, x = Cloned(), target(), torch.randn(3, 7)
    report = zoo.transfer(zoo.Source(form(model, tmp_path), rename=RENAME), module)
    assert_close(run(module, x)[0], model.pi(model.body(x)))
    assert list(report.skipped) == ["critic.layers.0", "value_head"]
    assert report.notes == ["The target has no place for the source's pixels."]


def test_a_zoo_models_state_dict_needs_no_names():
    source, module, x = target(), target(), torch.randn(3, 7)
    report = zoo.transfer(source.state_dict(), module)
    assert (report.skipped, report.notes) == ({}, [])
    assert_close(run(module, x), run(source, x))


def test_a_dict_with_more_in_it():
    saved = {"epoch": 3, "model": target().state_dict(), "best": target().state_dict()}
    with pytest.raises(ValueError, match=r"(?s)zoo\.Source.*model\.actor\.layers\.0"):
        zoo.transfer(saved, target())
    assert zoo.transfer(zoo.Source(saved, rename={"model": ""}), target()).skipped == {}


@pytest.mark.parametrize("skip", ["pi", "policy_head", ["*_head"]])
def test_skipping_by_either_name(skip):
    report = zoo.transfer(zoo.Source(Cloned(), rename=RENAME, skip=skip), target())
    assert report.loaded == ["actor.layers.0"]


def test_all_but_the_heads_of_a_checkpoint(trained, build_algo):
    source = trained("stock, old")
    weights = zoo.Source(source.folder, skip="*_head")
    algorithm = build_algo(zoo.configure(config_for("new"), "zoo_fc", weights=weights))
    ours, theirs = weights_of(algorithm), weights_of(source.algorithm)
    assert np.array_equal(ours["actor.layers.1.bias"], theirs["_hidden_layers.1._model.0.bias"])
    assert not np.array_equal(ours["policy_head.bias"], theirs["_logits._model.0.bias"])


def test_into_and_out_of_a_users_modelv2(build_algo):
    model = Cloned()
    weights = zoo.Source(model, rename={"body.0": "trunk"}, skip="pixels")
    algorithm = build_algo(zoo.configure(config_for("new"), Plain, width=4, weights=weights))
    module, x = target(), torch.randn(3, 7)
    rename = {"trunk": "shared.layers.0", "pi": "policy_head", "vf": "value_head"}
    assert zoo.transfer(zoo.Source(algorithm, rename=rename), module).skipped == {}
    assert_close(run(module, x)[0], model.pi(model.body(x)))


def test_a_keras_model():
    layers = tf_keras.layers
    tf_keras.utils.set_random_seed(0)
    body = tf_keras.Sequential([layers.Conv2D(4, 3, activation="relu", name="conv")], name="body")
    model = tf_keras.Sequential([body, layers.Flatten(), layers.Dense(5, name="policy_head")])
    x = torch.rand(2, 6, 7, 3)
    expected = model(x.numpy()).numpy()
    module = zoo.build("zoo_cnn", floats(6, 7, 3), Discrete(5), conv_filters=[[4, 3, 1, "valid"]])
    zoo.transfer(zoo.Source(model, rename={"body.conv": "shared.stacks.0.convs.0"}), module)
    assert_close(run(module, x)[0], torch.tensor(expected))


def test_a_keras_lstm():
    tf_keras.utils.set_random_seed(0)
    model = tf_keras.Sequential([tf_keras.layers.LSTM(5, return_sequences=True, name="memory")])
    x = torch.rand(2, 3, 7)
    expected = model(x.numpy()).numpy()
    module = zoo.build("zoo_lstm", *VECTOR, fcnet_hiddens=[], lstm_cell_size=5)
    zoo.transfer(zoo.Source(model, rename={"memory": "actor.lstm"}), module)
    blank = dict.fromkeys("hc", torch.zeros(2, 5))
    assert_close(module.actor.lstm(x, blank)[0], torch.tensor(expected))


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ({}, "Layers go by name"),
        ({"rename": {"p": "policy_head"}}, "rename names 'p', which the source lacks"),
        ({"rename": {"pi": "policy_head", "pixels": "policy_head"}}, "would both be called"),
        ({"rename": RENAME, "skip": "heads"}, "'heads' matches no layer"),
    ],
)
def test_nothing_is_guessed(edits, words):
    with pytest.raises(ValueError, match=words):
        zoo.transfer(zoo.Source(Cloned(), **edits), target())


def test_files_that_cannot_serve(tmp_path):
    torch.save(Cloned(), tmp_path / "whole.pt")
    (tmp_path / "cut.safetensors").write_bytes(b"\x08")
    for name, words in [("whole.pt", "more than tensors"), ("cut.safetensors", "cannot be read")]:
        with pytest.raises(ValueError, match=words):
            zoo.transfer(tmp_path / name, target())
    with pytest.raises(FileNotFoundError, match="does not exist"):
        zoo.transfer(tmp_path / "none.pt", target())


def test_an_sb3_policy_with_continuous_actions():
    env = gymnasium.make("Pendulum-v1")
    policy = stable_baselines3.PPO(
        "MlpPolicy", env, seed=0, policy_kwargs={"log_std_init": -1}
    ).policy
    rename = {
        "action_net": "policy_head",
        "value_net": "value_head",
        "log_std": "policy_head.log_std",
    }
    for tower, theirs in [("actor", "policy_net"), ("critic", "value_net")]:
        rename |= {f"mlp_extractor.{theirs}.{2 * n}": f"{tower}.layers.{n}" for n in range(2)}
    spaces, x = (env.observation_space, env.action_space), torch.randn(4, 3)
    module = zoo.build("zoo_fc", *spaces, fcnet_hiddens=[64, 64], free_log_std=True)
    assert zoo.transfer(zoo.Source(policy, rename=rename), module).skipped == {}
    normal = policy.get_distribution(x).distribution
    logits = torch.cat([normal.mean, normal.stddev.log()], dim=1)
    assert_close(run(module, x), (logits, policy.predict_values(x)[:, 0]))
