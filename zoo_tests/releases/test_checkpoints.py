"""What each release stored still opens, whole. An archive here is never changed or removed."""

import pickle
import tarfile
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import tree
from ray.rllib.algorithms.algorithm import Algorithm

import zoo

from ..helpers import weights_of
from .store import play


def labels_in(archive):
    with tarfile.open(archive) as opened:
        return sorted(Path(n).parent.name for n in opened.getnames() if n.endswith("expected.pkl"))


ARCHIVES = {file.name.removesuffix(".tar.xz"): file for file in Path(__file__).parent.glob("*.xz")}
STORED = [
    (release, label) for release in sorted(ARCHIVES) for label in labels_in(ARCHIVES[release])
]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    @cache
    def unpack(release):
        folder = tmp_path_factory.mktemp("release")
        with tarfile.open(ARCHIVES[release]) as archive:
            archive.extractall(folder, filter="data")
        return folder

    def find(release, label):
        folder = unpack(release) / label
        return folder, pickle.loads((folder / "expected.pkl").read_bytes())

    return find


def assert_plays_as_expected(source, expected):
    actions = play(zoo.load(source), expected["observations"])
    same = partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-6)
    tree.map_structure(same, actions, expected["actions"])


def test_this_version_has_stored_every_model():
    models = {label.partition("-")[0] for label in labels_in(ARCHIVES[version("rllib-zoo")])}
    assert models == {name.removesuffix("_tf") for name in zoo.list_models()}


@pytest.mark.parametrize(("release", "label"), STORED)
def test_it_acts_as_it_did(unpacked, release, label):
    assert_plays_as_expected(*unpacked(release, label))


@pytest.mark.parametrize(("release", "label"), STORED)
def test_rllib_restores_it_and_trains_on(ray_cluster, unpacked, request, release, label):
    folder, expected = unpacked(release, label)
    algorithm = Algorithm.from_checkpoint(str(folder))
    request.addfinalizer(algorithm.stop)
    np.testing.assert_equal(weights_of(algorithm), expected["weights"])
    assert_plays_as_expected(algorithm, expected)
    assert algorithm.train()["training_iteration"] == 2
