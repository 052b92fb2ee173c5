"""What other processes do with the archives. As a program, it takes their unpacked folder."""

import json
import pickle
import sys
import traceback
from pathlib import Path

import ray
from ray.rllib.algorithms.algorithm import Algorithm

from .archives import ARCHIVES, CHECKPOINTS, STORED, assert_part_plays

# The first one's environment is known only by an ID that starts with `zoo.tasks:`.
TRAINED_ON = ["0.1.0-scripts/recipe-new", "0.1.0-scripts/script_fc-old", "0.1.0/zoo_fc-tf2"]


def faults_of(function, root, names):
    """The traceback for each name that fails. A process costs too much to stop at the first."""
    sys.path.extend(str(root / name) for name in ARCHIVES)  # For the ejected files.
    faults = {}
    for name in names:
        try:
            function(root / name)
        except Exception:
            faults[name] = traceback.format_exc()
    return faults


def open_files(folder):
    for file in folder.rglob("*.pkl"):
        pickle.loads(file.read_bytes())


def open_without_tensorflow(root):
    names = [name for name in STORED if not name.endswith("tf2")]
    scripts = [name for name in names if "/script_" in name]
    return faults_of(open_files, root, names) | faults_of(assert_part_plays, root, scripts)


def train_on(folder):
    algorithm = Algorithm.from_checkpoint(str(folder))
    assert algorithm.train()["training_iteration"] == 2
    algorithm.stop()


if __name__ == "__main__":
    root = Path(sys.argv[1])
    ray.init(sys.argv[2])
    assert "zoo" not in sys.modules
    faults = faults_of(train_on, root, TRAINED_ON)
    faults |= faults_of(open_files, root, STORED) | faults_of(assert_part_plays, root, CHECKPOINTS)
    Path(sys.argv[3]).write_text(json.dumps(faults))
