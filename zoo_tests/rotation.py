"""Chooses the cases of a test marked `one_in` that `make test` runs. Each commit has others."""

import os
import random
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

VARIABLE = "ZOO_TEST_ROTATION"


def fix_seed():
    """Put the commit's hash into the environment, so that every xdist worker inherits the same."""
    command = ["git", "rev-parse", "--short=12", "HEAD"]
    head = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    os.environ.setdefault(VARIABLE, head.stdout.strip())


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
