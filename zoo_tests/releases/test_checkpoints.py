"""What each release stored still opens, whole. An archive here is never changed or removed."""

import json
import re
import shutil
from contextlib import nullcontext
from importlib import import_module
from importlib.metadata import version

import numpy as np
import pytest
import ray
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.appo import APPO

import zoo
from zoo.cli import main
from zoo.training.resuming import progress_in
from zoo_tests.helpers import ROUTES, run_python, weights_of
from zoo_tests.older_ray.installed import opens_the_archives

from . import elsewhere
from .archives import ARCHIVES, CHECKPOINTS, assert_plays, expected_of, labels_in, stored

SCRIPTS = [name for name in ARCHIVES if name.endswith("-scripts")]
# These runs had remote workers, which cost a process each.
REMOTE = {f"{archive}/command-new": 2 for archive in SCRIPTS} | {"0.1.0-scripts/script_lstm-old": 1}
# `zoo.load` refuses these, since they have a connector of the user's.
HOOKED = [f"{archive}/script_hooks-new" for archive in SCRIPTS]


def has_a_scripts_model(name):
    return "/script_" in name and not re.search("/script_(env|hooks)", name)


def kind_of(name):
    """The release, the way in which the run was made, and its stack, whatever its model."""
    return re.sub(r"zoo_[a-z]+|script_(fc|impala|lstm)", "model", name)


LOCAL = [name for name in CHECKPOINTS if name not in (*REMOTE, *HOOKED)]
ONE_OF_EACH_KIND = {kind_of(name): name for name in LOCAL}.values()


@pytest.fixture
def restored(ray_cluster, folder):
    algorithm = Algorithm.from_checkpoint(str(folder))
    yield algorithm
    algorithm.stop()


def assert_resumes(algorithm, expected):
    np.testing.assert_equal(weights_of(algorithm), expected["weights"])
    if expected["actions"] is not None:
        assert_plays(algorithm, expected)
    result = algorithm.train()
    assert result["training_iteration"] == 2
    # APPO gathers a batch over several iterations, and learns in a thread.
    while all(np.array_equal(x, expected["weights"][k]) for k, x in weights_of(algorithm).items()):
        assert isinstance(algorithm, APPO)
        assert algorithm.train()["training_iteration"] < 200
    assert all(np.isfinite(array).all() for array in weights_of(algorithm).values())
    return result


def test_this_version_has_stored_every_model_on_every_interface():
    labels = set(labels_in(ARCHIVES[version("rllib-zoo")]))
    for name in zoo.list_models():
        if name.endswith("_tf"):
            assert f"{name.removesuffix('_tf')}-tf2" in labels
        else:
            assert {*(f"{name}-{route}" for route in ROUTES), f"files/{name}-new"} <= labels


@pytest.mark.parametrize("name", stored("ejected-new")[1:])
def test_every_ejected_file_imports_and_registers_its_model(folder):
    files = [file.stem for file in folder.parent.glob("ejected_*.py")]
    for file in files:
        import_module(file)
    assert len(files) == 13
    assert set(files) <= set(zoo.list_models())


@pytest.mark.parametrize("name", stored("files/"))
def test_a_policy_file_acts_as_it_did(folder):
    assert_plays(folder / "policy.safetensors", expected_of(folder))


@pytest.mark.parametrize("name", stored("runs/"))
def test_a_run_folder_acts_as_it_did(folder):
    assert_plays(folder, expected_of(folder))


@pytest.mark.one_in(2)
@pytest.mark.parametrize("name", stored("runs/"))
@opens_the_archives
def test_a_run_folder_resumes(ray_cluster, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.cli.runs.ray_for", lambda *_: nullcontext())
    run, steps = shutil.copytree(folder, tmp_path / "run"), 2 * expected_of(folder)["steps"]
    assert main(["train", "--resume", str(run), "--steps", str(steps)]) == 0
    assert progress_in(run / "checkpoint")[0] >= steps


@pytest.mark.parametrize("name", [name for name in CHECKPOINTS if name not in HOOKED])
def test_it_acts_as_it_did(folder, name):
    if name.endswith("ejected-new"):
        import_module(next(folder.parent.glob("ejected_lstm*.py")).stem)
    assert_plays(folder, expected_of(folder), trust=has_a_scripts_model(name))


@pytest.mark.parametrize(
    "name",
    [
        name if name in ONE_OF_EACH_KIND else pytest.param(name, marks=pytest.mark.one_in(16))
        for name in LOCAL
    ],
)
@opens_the_archives
def test_rllib_restores_it_and_trains_on(restored, folder, name, tmp_path):
    expected = expected_of(folder)
    if "/script_" in name:  # A class that was stored whole has to survive being stored again.
        restored.save(str(tmp_path))
        assert_plays(tmp_path, expected, trust=has_a_scripts_model(name))
    result = assert_resumes(restored, expected)
    assert ("script_callbacks" in result) == ("script_hooks" in name)


@pytest.mark.parametrize("name", stored("games/"))
@opens_the_archives
def test_a_game_trains_on(restored, folder):
    for policy, weights in expected_of(folder)["weights"].items():
        np.testing.assert_equal(weights_of(restored, policy), weights)
    assert restored.train()["training_iteration"] == 2


@pytest.mark.parametrize("name", HOOKED)
@opens_the_archives
def test_a_users_learner_callbacks_and_connectors_still_run(restored, folder):
    result = assert_resumes(restored, expected_of(folder))
    assert result["script_callbacks"]
    assert result["learners"]["default_policy"]["script_learner"]
    learner = restored.learner_group._learner
    for pipeline in (restored.env_runner._env_to_module, learner._learner_connector):
        assert "ScriptConnector" in [type(step).__name__ for step in pipeline.connectors]
    with pytest.raises(ValueError, match="ScriptConnector"):
        zoo.load(folder)


@pytest.mark.one_in(3)
@pytest.mark.parametrize("name", REMOTE)
@opens_the_archives
def test_remote_workers_train_on_and_open_the_archives(restored, folder, unpacked, name):
    assert_resumes(restored, expected_of(folder))

    # What the driver sent them was pickled anew, with today's paths. So they read the files too.
    def open_all(worker):
        return elsewhere.open_without_tensorflow(unpacked)

    faults = restored.env_runner_group.foreach_env_runner(open_all, local_env_runner=False)
    if restored.config.num_learners:
        faults += [result.get() for result in restored.learner_group.foreach_learner(open_all)]
    assert faults == [{}] * REMOTE[name]


@opens_the_archives
def test_a_process_that_has_not_imported_zoo_opens_the_archives(ray_cluster, unpacked, tmp_path):
    """It also plays every checkpoint through RLModule's or Policy's `from_checkpoint`."""
    address, report = ray.get_runtime_context().gcs_address, tmp_path / "faults.json"
    run_python("-m", elsewhere.__name__, unpacked, address, report, tensorflow=True)
    faults = json.loads(report.read_text())
    assert not faults, "\n".join(f"{name}: {fault}" for name, fault in faults.items())
