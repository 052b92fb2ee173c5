"""Advice on the command line."""

import shlex
import sys
from pathlib import Path

import pytest

import zoo
from zoo.cli import main
from zoo.cli.parser import make_parser
from zoo.cli.settings import apply_recipe, make_config
from zoo_tests.runs import VECTOR

from .following import assert_trains

TRAIN = "train --seed 0 --env CartPole-v1 --model zoo_fc --steps 32"
RECIPE = "train --seed 0 --steps 32 --set train_batch_size=256 --set num_epochs=1 --recipe"
ENV = "--env CartPole-v1"
TWO_NETWORKS = "import zoo\nclass First(zoo.FreezableFC): ...\nclass Second(zoo.FreezableFC): ..."


@pytest.fixture(autouse=True)
def _in_a_folder_with_files(tmp_path, monkeypatch, own_registry):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("two_networks.py", "json.py", "renamed_networks.py"):
        Path(name).write_text(TWO_NETWORKS)
    Path("policy.onnx").touch()
    zoo.build("zoo_fc", *VECTOR).save_to_path(tmp_path / "module")
    yield
    sys.modules.pop("two_networks", None)


def assert_refused(command, words, capsys):
    assert main(shlex.split(command)) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    ("mistake", "words", "fix"),
    [
        ("eject zoo_fc my-model", "such as my_model.py", "eject zoo_fc my_model.py"),
        ("eject zoo_fc zoo_fc.py", "such as my_model.py", "eject zoo_fc my_model.py"),
        ("eject zoo_fc two_networks.py", "another name", "eject zoo_fc my_model.py"),
        ("eject zoo_fc_tf my_model.py", "Use 'zoo_fc'", "eject zoo_fc my_model.py"),
        (
            "export module --out module",
            "module/policy.onnx",
            "export module --out module/policy.onnx",
        ),
        ("export module", "another --out", "export module --out other.onnx"),
        (f"summary module {ENV}", "a checkpoint alone", "summary module"),
        (f"summary {ENV}", "--model NAME and --env ID", f"summary --model zoo_fc {ENV}"),
        *(
            (f"summary --model {mistake} {ENV}", words, f"summary --model {fix} {ENV}")
            for mistake, words, fix in [
                ("two_networks.py", "two_networks.py:CLASS", "two_networks.py:First"),
                ("two_networks.py:Frist", "Did you mean 'First'", "two_networks.py:First"),
                ("json.py:First", "Rename json.py", "renamed_networks.py:First"),
            ]
        ),
    ],
)
def test_commands(mistake, words, fix, capsys):
    assert_refused(mistake, words, capsys)
    assert main(shlex.split(fix)) == 0


@pytest.mark.parametrize(
    ("mistake", "words", "fix"),
    [
        ("train", "Give --env", TRAIN),
        ("train", "a --recipe", f"{RECIPE} taxi {ENV} --model zoo_fc"),
        (f"{TRAIN} --set learning_rate=0.1", "Use --set lr", f"{TRAIN} --set lr=0.1"),
        (f"{RECIPE} taxy", "Did you mean 'taxi'", f"{RECIPE} taxi"),
        (f"{RECIPE} taxi --model zoo_fc_tf", "_tf", f"{RECIPE} taxi --model zoo_fc"),
        (f"{TRAIN} --set gama=0.9", "Did you mean 'gamma'", f"{TRAIN} --set gamma=0.9"),
        (f"{TRAIN} --set use_kl_loss=no", "true or false", f"{TRAIN} --set use_kl_loss=false"),
        (f"{TRAIN} --set fcnet_hiddens=[8]", "use -o", f"{TRAIN} -o fcnet_hiddens=[8]"),
        (f"{TRAIN} -o lr=0.1", "use --set", f"{TRAIN} --set lr=0.1"),
        (f"{TRAIN} -o weights=module", "--weights CHECKPOINT", f"{TRAIN} --weights module"),
        (f"{TRAIN} --stack old --learners 1", "drop --learners", f"{TRAIN} --stack old"),
        (f"{TRAIN} --stack old --reward-scale 2", "--stack old", f"{TRAIN} --reward-scale 2"),
    ],
)
def test_training(mistake, words, fix, capsys, ray_cluster):
    assert_refused(mistake, words, capsys)
    assert_command_trains(fix)


def test_one_policy_of_several(trained, capsys):
    command = f"{TRAIN} --weights {trained('stock players, new').folder}"
    assert_refused(command, "on the command line --source-id", capsys)
    assert_command_trains(f"{command} --source-id p1")


def assert_command_trains(command):
    """The command itself would start a Ray of its own."""
    arguments = make_parser().parse_args(shlex.split(command))
    apply_recipe(arguments)
    assert_trains(make_config(arguments))
