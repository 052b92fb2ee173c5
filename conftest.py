"""Keeps Ray on loopback. It is here so that it runs before anything imports Ray."""

import os
import tempfile
from pathlib import Path

from scripts.loopback import loopback_environment

_home = tempfile.TemporaryDirectory()
os.environ.update(loopback_environment(Path(_home.name)))
# Ray's workers import the test environments from here.
os.environ["PYTHONPATH"] = str(Path(__file__).parent)


def pytest_unconfigure():
    _home.cleanup()
