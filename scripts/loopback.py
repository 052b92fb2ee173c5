"""Keep Ray on the loopback interface: `python scripts/loopback.py COMMAND...`.

By default Ray listens on the machine's outward address, and asks cloud metadata
services where it runs. The tests and the make targets need neither.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path


def loopback_environment(home: Path) -> dict[str, str]:
    """The variables to set before Ray is imported. `home` is an empty scratch folder."""
    # Ray takes this file for a description of its cluster, and then asks no cloud.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "HOME": str(home),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        "RAY_USAGE_STATS_ENABLED": "0",
        # Despite its name, this makes the node's address 127.0.0.1 on Linux too.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # Several learners exchange their gradients through torch's gloo.
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }


def run(command: list[str]) -> int:
    with tempfile.TemporaryDirectory() as home:
        process = subprocess.Popen(command, env=os.environ | loopback_environment(Path(home)))
        while True:
            try:
                return process.wait()
            except KeyboardInterrupt:
                continue  # The command got the Ctrl-C too, and may have a checkpoint to write.


if __name__ == "__main__":
    sys.exit(run(sys.argv[1:]))
