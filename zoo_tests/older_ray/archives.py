"""Finds and opens what `write.py` stored."""

import json
import sys
import tarfile
from pathlib import Path

import numpy as np

_ARCHIVES = {
    file.name.removesuffix(".tar.xz"): file for file in Path(__file__).parent.glob("*.tar.xz")
}


def _cases_in(archive):
    with tarfile.open(archive) as opened:
        return [name for name in opened.getnames() if "/" not in name]


# Each is "ARCHIVE/CASE", which is also its folder once the archives are unpacked.
STORED = sorted(f"{name}/{case}" for name, file in _ARCHIVES.items() for case in _cases_in(file))


def unpack(root):
    for name, file in _ARCHIVES.items():
        with tarfile.open(file) as archive:
            archive.extractall(root / name, filter="data")
    return root


def is_from_this_python(name):
    return "python-{}.{}/".format(*sys.version_info) in name


def episodes_of(folder):
    """By agent, which is None where there is only one."""
    return {x["agent"]: x for x in json.loads((folder / "episodes.json").read_text())}


def assert_plays(agent, episode):
    actions = [agent.act(observation) for observation in episode["observations"]]
    np.testing.assert_allclose(actions, episode["actions"], atol=1e-5)
