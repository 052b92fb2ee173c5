"""The commands delete or overwrite only what they wrote, and name a file that is damaged."""

import json
import resource
import shutil
from contextlib import chdir, contextmanager, nullcontext
from pathlib import Path

import pytest

from zoo.cli import main
from zoo.training import resuming
from zoo.training.curve import Curve
from zoo.training.folder import require_unused, write_record

from .test_runs import CARTPOLE

START = [*CARTPOLE, "--steps", "64"]
RESUME = ["train", "--resume", "run", "--steps", "128"]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("zoo.cli.runs.ray_for", lambda *_: nullcontext())


@pytest.fixture(scope="module")
def finished(ray_cluster, tmp_path_factory):
    """A run of 64 steps, in a folder where the user had a checkpoint.old and more."""
    folder = tmp_path_factory.mktemp("finished")
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setattr("zoo.cli.runs.ray_for", lambda *_: nullcontext())
        put("run/checkpoint.old/a", "run/best.partial/a", "run/run.json.partial", "run/.lock")
        evaluating = ["--set", "evaluation_interval=1", "--set", "evaluation_duration=1"]
        assert main([*START, *evaluating]) == 0
    return folder / "run"


@pytest.fixture
def run(finished):
    return Path(shutil.copytree(finished, "run"))


def put(*names):
    for file in map(Path, names):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text('"mine"')


def users_files():
    files = (file for file in Path().rglob("*") if file.is_file())
    return {str(file) for file in files if file.read_bytes() == b'"mine"'}


@contextmanager
def full_disk():
    """No file can grow past 200 bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_users_files_in_a_run_stay(run):
    assert len(users_files()) == 4
    put("run/checkpoint.new/a", "run/checkpoint/policy.onnx", "run/checkpoint/env_runner/notes")
    before = users_files()
    assert main(RESUME) == 0
    assert users_files() == before
    assert resuming.progress_in(run / "checkpoint")[0] == 128


@pytest.mark.parametrize("successor", ["checkpoint.new", "checkpoint.zoo-new"])
def test_a_run_that_died_between_two_renames_opens_and_resumes(run, successor):
    (run / "checkpoint").rename(run / successor)
    assert main(["eval", "run", "--episodes", "1"]) == main(RESUME) == 0
    assert [*resuming.progress_in(run / "checkpoint")[1].training] == [64, 128]
    assert (run / successor).exists() == (successor == "checkpoint.new")


@pytest.mark.parametrize(
    "name", ["run.json", "learning_curve.csv", "learning_curve.png", "train.log"]
)
def test_out_refuses_a_folder_with_a_file_that_it_would_write(name, capsys):
    put(f"run/{name}")
    assert main(START) == 2
    assert f"run holds {name}" in capsys.readouterr().err
    assert users_files() == {str(file) for file in Path("run").iterdir()} == {f"run/{name}"}


def test_a_run_that_never_saved_may_be_tried_again():
    put("run/train.log")
    write_record(Path("run"), {"env": "CartPole-v1"})
    require_unused(Path("run"))
    write_record(Path("run"), {"env": "Taxi-v3"})
    assert json.loads(Path("run/run.json").read_bytes())["env"] == "Taxi-v3"


@pytest.mark.parametrize("name", ["run.json", "best/notes"])
def test_resume_refuses_to_write_over_a_users_file(run, name, capsys):
    shutil.rmtree(run / "best")
    put(run / name)
    assert main(RESUME) == 2
    assert f"run/{Path(name).parts[0]} is not what `zoo train` wrote" in capsys.readouterr().err
    assert f"run/{name}" in users_files()
    assert main(["eval", "run", "--episodes", "1"]) == 0


@pytest.mark.parametrize(
    "name",
    [
        "run.json",
        "best/learning_curve.csv",
        "checkpoint/learning_curve.csv",
        "checkpoint/algorithm_state.pkl",
        "checkpoint/rllib_checkpoint.json",
        "checkpoint/learner_group/learner/state.pkl",
    ],
)
def test_a_file_that_was_cut_short_is_named(run, name, capsys):
    file = run / name
    if not file.exists():
        pytest.skip("This Ray writes no such file.")
    file.write_bytes(file.read_bytes()[:-3])
    assert main(RESUME) == 2
    assert f"{file} is damaged" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    "command",
    [
        "eject zoo_fc --force kept.py",
        "export taxi --force --out kept.safetensors",
        "export taxi --force --out kept.onnx",
    ],
)
def test_a_failed_write_leaves_the_earlier_file_whole(command, capsys):
    put(name := command.split()[-1])
    with full_disk():
        status = main(command.split())
    assert status == 2
    assert "File too large" in capsys.readouterr().err
    assert users_files() == {str(file) for file in Path().iterdir()} == {name}


def test_a_failed_write_leaves_the_earlier_curve_whole():
    put("curve.csv", "curve.png")
    curve = Curve(dict.fromkeys(range(99), 0.5))
    for write in (
        lambda: curve.write(Path("curve.csv")),
        lambda: curve.draw(Path("curve.png"), ""),
    ):
        with pytest.raises(OSError, match="File too large"), full_disk():
            write()
    assert users_files() == {"curve.csv", "curve.png"}


def test_a_gif_replaces_only_an_earlier_recording(capsys):
    record = ["eval", "taxi", "--episodes", "1", "--max-steps", "1", "--gif"]
    put("mine.gif")
    assert main([*record, "mine.gif"]) == 2
    assert "mine.gif exists" in capsys.readouterr().err
    assert users_files() == {"mine.gif"}

    assert main([*record, "taxi.gif"]) == 0
    first = Path("taxi.gif").read_bytes()
    with full_disk():
        status = main([*record, "taxi.gif", "--seed", "1"])
    assert (status, Path("taxi.gif").read_bytes()) == (2, first)
    assert main([*record, "taxi.gif", "--seed", "1"]) == 0
    assert Path("taxi.gif").read_bytes() != first
