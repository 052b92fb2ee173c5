"""How long a new process takes to get going."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .measuring import Ratio, Work, time_ratios

COMMANDS = {
    "`import zoo`": [sys.executable, "-c", "import zoo"],
    "`from zoo import Network`": [sys.executable, "-c", "from zoo import Network"],
    "`zoo --help`": [Path(sys.executable).with_name("zoo"), "--help"],
}


def run() -> Iterator[Ratio]:
    torch = _process([sys.executable, "-c", "import torch"])
    for label, command in COMMANDS.items():
        yield Ratio(f"time of {label}", "`import torch`", time_ratios(_process(command), torch, 5))


def _process(command: list) -> Work:
    return partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)
