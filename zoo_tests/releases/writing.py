"""What the writers of the archives share."""

import pickle
import random
import sys
import tarfile
import tempfile
from contextlib import chdir, contextmanager
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from zoo.rllib.common.tf_runtime import run_eagerly
from zoo_tests.envs import Noise

from .archives import HERE


@contextmanager
def new_archive(suffix=""):
    """An empty working folder, which then becomes this version's archive."""
    archive = HERE / f"{version('rllib-zoo')}{suffix}.tar.xz"
    if archive.exists():
        raise SystemExit("This version has its archive, which must not change. Raise the version.")
    run_eagerly()
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as root, chdir(root):
        yield Path.cwd()
        _remove_local_paths(Path.cwd())
        _pack(Path.cwd(), archive)


def observations_for(source):
    spaces = {"observation_space": source.observation_space, "action_space": source.action_space}
    return [Noise(spaces).reset(seed=seed)[0] for seed in range(8)]


def expect(folder, **expected):
    (folder / "expected.pkl").write_bytes(pickle.dumps(expected))


def _remove_local_paths(root):
    """Nothing reads them. One in a pickle, a function's file name, has to keep its length."""
    for file in root.rglob("*.json"):
        checkpoint = root / file.relative_to(root).parts[0]
        text = file.read_text().replace(f"{root}/run/checkpoint/", "")
        file.write_text(text.replace(f"{checkpoint}/", "").replace(f"{root}/", ""))
    places = [root, HERE.parents[1], sys.prefix, sys.base_prefix]
    for file in root.rglob("*.pkl"):
        content = file.read_bytes()
        for place in sorted((str(place).encode() for place in places), key=len, reverse=True):
            content = content.replace(place, b"." * len(place))
        file.write_bytes(content)


def _pack(root, archive):
    # Files of one name are much alike, and compress best side by side.
    files = sorted((file for file in root.rglob("*") if file.is_file()), key=lambda f: (f.name, f))
    with tarfile.open(archive, "w:xz", format=tarfile.GNU_FORMAT, preset=9) as opened:
        for file in files:
            opened.add(file, file.relative_to(root))
