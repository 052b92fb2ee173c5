"""Installs the last commit as a user would, outside the checkout, and trains with it."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Older pip takes a URL in a requirement only if it has a host.
GIT_URL = ROOT.as_uri().replace("file://", "git+file://localhost")
TRAIN = ["train", "--env", "CartPole-v1", "--steps", "200", "--model"]


def run(*command: str | Path, cwd: Path) -> None:
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}\nThis failed: {' '.join(map(str, command))}")


def build_wheel(folder: Path) -> Path:
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", GIT_URL, cwd=folder)
    [wheel] = folder.glob("*.whl")
    return wheel


def try_source(label: str, url: str, folder: Path) -> None:
    """First without the extra [tf], and then with it."""
    folder.mkdir()
    run(sys.executable, "-m", "venv", "venv", cwd=folder)
    programs = folder / "venv/bin"
    sample, *_ = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (folder / "sample.py").write_text(sample)
    install = programs / "pip", "install", "--constraint", ROOT / "constraints.txt"
    for extra, model in [("", "zoo_fc"), ("[tf]", "zoo_fc_tf")]:
        run(*install, f"rllib-zoo{extra} @ {url}", cwd=folder)
        run(programs / "zoo", *TRAIN, model, cwd=folder)
        run(programs / "zoo", "eval", "taxi", cwd=folder)
        run(programs / "python", "sample.py", cwd=folder)
        print(
            f"rllib-zoo{extra} from {label}: the commands and the README's sample work", flush=True
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        try_source("a wheel", build_wheel(Path(scratch)).as_uri(), Path(scratch, "wheel"))
        try_source("a git URL", GIT_URL, Path(scratch, "git"))
