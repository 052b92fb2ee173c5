"""Chooses the cases of a test marked `one_in` that `make test` runs. They rotate."""

import hashlib
import os
import random
from collections import defaultdict
from pathlib import Path

import pytest

VARIABLE = "ZOO_TEST_ROTATION"


def fix_seed():
    """Put the source's hash into the environment, so that every xdist worker inherits the same.

    Unlike a commit's hash, it stays the same through a rebase, so CI runs what its author ran.
    """
    files = sorted((Path(__file__).parents[1] / "zoo").rglob("*.py"))
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files))
    os.environ.setdefault(VARIABLE, digest.hexdigest()[:12])


def header():
    return f"rotation: {VARIABLE}={os.environ[VARIABLE]} chooses the same cases again"


def chosen(cases, one_in, seed):
    """Every case has the same chance, even if it is its test's only one."""
    generator = random.Random(seed)
    # Shuffled, since every nth case would always have the same stack or mode.
    shuffled = generator.sample(cases, len(cases))
    return shuffled[generator.randrange(one_in) :: one_in]


def mark_left_out(items):
    groups = defaultdict(list)
    for item in items:
        if marker := item.get_closest_marker("one_in"):
            groups[item.nodeid.partition("[")[0], marker.args[0]].append(item)
    for (test, one_in), cases in groups.items():
        for case in set(cases) - set(chosen(cases, one_in, f"{os.environ[VARIABLE]} {test}")):
            case.add_marker(pytest.mark.full_suite)
