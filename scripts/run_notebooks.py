"""Runs the notebooks, or those whose names start as given, and saves them with their outputs."""

import os
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parent.parent
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))

_COLOURS = re.compile(r"\x1b\[[0-9;]*m|\r")
_PROCESS_PREFIX = re.compile(r"^\(\w+ pid=\d+\) ", re.MULTILINE)


def run(file: Path, steps: int | None = None) -> Any:
    """The notebook with new outputs. `steps` replaces its own budget."""
    notebook = nbformat.read(file, as_version=4)
    if steps is not None:
        [budget] = [cell for cell in notebook.cells if re.search("^STEPS = ", cell.source, re.M)]
        budget.source += f"\nSTEPS = {steps}"
    client = NotebookClient(
        notebook, record_timing=False, coalesce_streams=True, shutdown_kernel="immediate"
    )
    # So that `!zoo` is this environment's, as it is once that has been activated.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    client.execute(cwd=file.parent, env=os.environ | {"PATH": path})
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [_tidy(out) for out in cell.outputs if not _is_noise(out)]
    return notebook


def local_paths(notebook: Any) -> list[str]:
    """The lines of its outputs that name a folder of this machine."""
    folders = [f"{folder}/" for folder in (ROOT, sys.prefix, tempfile.gettempdir())]
    texts = [
        output.get("text") or output.get("data", {}).get("text/plain", "")
        for cell in notebook.cells
        for output in cell.get("outputs", [])
    ]
    return [line for line in "\n".join(texts).splitlines() if any(f in line for f in folders)]


def _is_noise(output: Any) -> bool:
    """Logs, and the empty progress table of a quiet Tune."""
    return output.get("name") == "stderr" or output.get("data", {}).get("text/html") == ""


def _tidy(output: Any) -> Any:
    if output.output_type == "stream":
        output.text = _PROCESS_PREFIX.sub("", _COLOURS.sub("", output.text))
    return output


def main(prefixes: list[str]) -> None:
    files = [file for file in NOTEBOOKS if file.name.startswith(tuple(prefixes or [""]))]
    if not files:
        sys.exit(f"No notebook's name starts with {' or '.join(prefixes)}.")
    for file in files:
        start = time.perf_counter()
        notebook = run(file)
        if lines := local_paths(notebook):
            sys.exit(f"{file.name} was not saved, since it shows a local path: {lines[0]}")
        nbformat.write(notebook, file)
        print(f"{file.name}: {time.perf_counter() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
