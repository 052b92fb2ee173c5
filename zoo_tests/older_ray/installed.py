"""For the tests that cannot run on every Ray that the zoo does."""

import pytest
import ray
from packaging.version import Version

from zoo.rllib.common.versions import NEWEST_TESTED

IS_OLDER = Version(ray.__version__).release[:2] < NEWEST_TESTED


def is_before(version):
    return Version(ray.__version__) < Version(version)


def since(version, lack):
    """`lack` says what an earlier RLlib has not, or does wrongly with no zoo model too."""
    return pytest.mark.skipif(is_before(version), reason=f"Before Ray {version}: {lack}")


opens_the_archives = since("2.61", "RLlib cannot resume or unpickle what a newer Ray wrote.")
new_gymnasium = pytest.mark.skipif(IS_OLDER, reason="An older Ray brings an older gymnasium.")
