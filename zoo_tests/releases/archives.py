"""Finds and opens what the archives hold. It imports no zoo: the pickles have to do that."""

import pickle
import tarfile
from functools import partial
from importlib import import_module
from pathlib import Path, PurePosixPath

import numpy as np
import tree
from ray.rllib.core.rl_module import RLModule
from ray.rllib.policy.policy import Policy

HERE = Path(__file__).parent
ARCHIVES = {file.name.removesuffix(".tar.xz"): file for file in sorted(HERE.glob("*.tar.xz"))}
PATHS = [line for file in sorted(HERE.glob("*-paths.txt")) for line in file.read_text().split()]

_MODULE = "learner_group/learner/rl_module/default_policy"


def unpack(archive, folder):
    with tarfile.open(archive) as opened:
        opened.extractall(folder, [x for x in opened if is_promised(x.name)], filter="data")


def is_promised(name):
    """Two archives also have pickles of live objects, such as agents, which need not open."""
    return not name.startswith("objects/")


def labels_in(archive):
    with tarfile.open(archive) as opened:
        files = map(PurePosixPath, filter(is_promised, opened.getnames()))
        return sorted(str(file.parent) for file in files if file.name == "expected.pkl")


# Each is "ARCHIVE/LABEL", which is also its folder once the archives are unpacked.
STORED = [f"{name}/{label}" for name, file in ARCHIVES.items() for label in labels_in(file)]
CHECKPOINTS = [name for name in STORED if name.count("/") == 1]


def stored(kind):
    """The labels that start so, each with its archive."""
    return [name for name in STORED if name.partition("/")[2].startswith(kind)]


def expected_of(folder):
    return pickle.loads((folder / "expected.pkl").read_bytes())


def open_config(folder):
    return pickle.loads((folder / "whole.pkl").read_bytes())


def open_part(folder):
    """A checkpoint's RLModule or Policy, as RLlib opens it with no algorithm."""
    if (folder / _MODULE).exists():
        return RLModule.from_checkpoint(str(folder / _MODULE))
    return Policy.from_checkpoint(str(folder / "policies/default_policy"))


def open_path(path):
    module, _, name = path.partition(":")
    if not name:
        return import_module(module)
    # A whole pickle, since `find_class` follows a dotted name only from protocol 4 on.
    return pickle.loads(pickle.PROTO + b"\4" + f"c{module}\n{name}\n.".encode())


def assert_same(found, expected):
    tree.map_structure(partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-6), found, expected)


def play(agent, observations):
    """As batches of one, since some of the random observations leave no action, as last ones do."""
    batches = [agent.act([observation], reward=0.5) for observation in observations]
    return tree.map_structure(lambda batch: batch[0], batches)


def assert_plays(source, expected, key="actions", trust=False):
    import zoo

    assert_same(play(zoo.load(source, trust=trust), expected["observations"]), expected[key])


def assert_part_plays(folder):
    # A module on its own has no filter. No run of the first archive has one.
    expected = expected_of(folder)
    key = "part_actions" if "part_actions" in expected else "actions"
    assert_plays(open_part(folder), expected, key)
