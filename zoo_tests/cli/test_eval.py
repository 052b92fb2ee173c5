import json
import sys

import pytest
from PIL import Image

import zoo
from zoo.cli import main


def as_json(capsys, *arguments):
    assert main(["eval", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_score_stands_beside_random_plays(capsys):
    assert main(["eval", "taxi", "--episodes", "3"]) == 0
    shown = capsys.readouterr()
    assert "policy:" in shown.err
    assert [line.split()[0] for line in shown.out.splitlines()] == ["Mean", "Random", "The"]
    found = as_json(capsys, "taxi", "--episodes", 3, "--seed", 4)
    assert found["returns"] == zoo.evaluate("taxi", found["env"], 3, seed=4).returns
    assert found["random"]["returns"] == zoo.evaluate("random", found["env"], 3, seed=4).returns
    assert found["interval"][0] < found["mean"] < found["interval"][1]


def test_another_environment_and_its_settings(capsys):
    flags = "pendulum", "--episodes", 1, "--max-steps", 20
    usual = as_json(capsys, *flags)
    assert (usual["interval"], usual["was_cut"]) == (None, [True])
    assert as_json(capsys, *flags, "--env-config", "g=1.0")["mean"] != usual["mean"]
    assert as_json(capsys, *flags, "--env", "zoo.tasks:CostlyPendulum-v0")["mean"] < usual["mean"]


def test_a_name_of_tunes_gets_its_fix(capsys):
    assert main(["eval", "taxi", "--env", "dispatch"]) == 2
    assert "--env FILE.py:NAME" in capsys.readouterr().err


def test_a_gif(tmp_path, capsys):
    found = as_json(capsys, "taxi", "--episodes", 1, "--gif", tmp_path / "new/taxi.gif")
    with Image.open(tmp_path / "new/taxi.gif") as gif:
        assert gif.n_frames == found["lengths"][0] + 1


def test_a_missing_renderer_names_its_extra(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygame", None)
    assert main(["eval", "taxi", "--gif", str(tmp_path / "taxi.gif")]) == 2
    assert ".[examples]" in capsys.readouterr().err


def test_a_policy_file_needs_its_environment(tmp_path, capsys):
    zoo.load("taxi").save(file := tmp_path / "new/copy.safetensors")
    assert main(["eval", str(file)]) == 2
    assert "Give --env" in capsys.readouterr().err
    assert as_json(capsys, file, "--env", "zoo.tasks:MaskedTaxi-v0", "--episodes", 2)["mean"] > 0
    assert as_json(capsys, file, "--env", "Taxi-v3", "--episodes", 2)["mean"] > 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["taxy"], "none of the trained policies: cartpole-memory"),
        (["taxi", "--env", "FrozenLake-v1"], "the environment that it was trained on"),
        (["cartpole-memory", "--env", "CartPole-v1"], "the environment that it was trained on"),
        (["random", "--env", "zoo_tests.envs:Aim", "--gif", "x.gif"], "has to take render_mode"),
        (["taxi", "--env-config", "colour=red"], "colour"),
    ],
)
def test_a_mistake_is_one_line(arguments, words, capsys):
    assert main(["eval", *arguments]) == 2
    assert words in capsys.readouterr().err.splitlines()[-1]
