"""Keeps Ray on loopback. It is here so that it runs before anything imports Ray."""

import os
import tempfile
from pathlib import Path

from scripts.loopback import loopback_environment

_home = tempfile.TemporaryDirectory()
os.environ.update(loopback_environment(Path(_home.name)))
# Ray's workers import the test environments from here. Hiding TensorFlow from them proves that
# torch needs none, and saves each the seconds that RLlib takes to import it.
_root = Path(__file__).parent
os.environ["PYTHONPATH"] = f"{_root / 'zoo_tests/without_tensorflow'}{os.pathsep}{_root}"
# Ray's workers yield to other processes by default, and so would starve while both cores run tests.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112


def pytest_unconfigure():
    _home.cleanup()
