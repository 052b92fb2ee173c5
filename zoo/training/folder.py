"""A run's folder."""

import json
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..weights.folders import replacing_file, whole
from .curve import PICTURE, TABLE
from .errors import UsageError

CHECKPOINT, BEST, LOG, RECORD = "checkpoint", "best", "train.log", "run.json"

_PACKAGES = "rllib-zoo", "ray", "torch", "gymnasium", "numpy"


@contextmanager
def new_run(out: Path | None, record: dict[str, Any], out_name: str = "--out") -> Iterator[Path]:
    """Make and lock a new run's folder, and write its record. `out_name` is for error messages."""
    folder = make_folder(out, record["env"], record["model"])
    require_unused(
        folder, out_name
    )  # Before the lock too, so that an earlier run's stays as it is.
    with claimed(folder, out_name):
        require_unused(folder, out_name)
        write_record(folder, record)
        yield folder


def make_folder(out: Path | None, env: str, model: str) -> Path:
    """Make the folder that the user has named, or else a new one under "runs"."""
    try:
        if out:
            out.mkdir(parents=True, exist_ok=True)
            return out
        names = (re.sub(r"^/.*/", "", name) for name in (env, model))
        label = re.sub(r"[^\w-]+", "-", f"{'-'.join(names)}-{datetime.now():%Y%m%d-%H%M%S}")
        Path("runs").mkdir(exist_ok=True)
        folders = (Path("runs", label + f"-{n}" * (n > 1)) for n in count(1))
        return next(folder for folder in folders if _is_made(folder))
    except OSError as error:
        raise UsageError(f"Cannot make the folder {error.filename}: {error.strerror}.") from error


@contextmanager
def claimed(folder: Path, out_name: str = "--out") -> Iterator[None]:
    """Lock the folder against a second run. The lock goes however the process ends."""
    try:
        lock = FileLock(folder / ".zoo-lock").acquire(blocking=False)
    except Timeout:
        raise UsageError(f"Another run is writing to {folder}. Give another {out_name}.") from None
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror}.") from error
    with lock:
        yield


def require_unused(folder: Path, out_name: str = "--out") -> None:
    """Refuse a folder in which a new run would overwrite something."""
    for name, advice in [
        (CHECKPOINT, f", or go on with it by zoo train --resume {folder}"),
        (BEST, f", and to start from it, --weights {folder / BEST}"),
    ]:
        if whole(folder / name).exists():
            raise UsageError(
                f"{folder} holds an earlier run's checkpoint. Give another {out_name}{advice}."
            )
    # A run that failed before its first save has only a record and a log, and may be tried again.
    try:
        was_tried = bool(read_record(folder))
    except UsageError:
        was_tried = False
    names = [TABLE, PICTURE] if was_tried else [RECORD, TABLE, PICTURE, LOG]
    if taken := [name for name in names if (folder / name).is_file()]:
        raise UsageError(
            f"{folder} holds {', '.join(taken)}, which a run would write over. "
            f"Give another {out_name}."
        )


def require_resumable(folder: Path, keeps_best: bool) -> None:
    """Refuse to overwrite what a user has put under a name that the run had not used yet."""
    best = folder / BEST
    for path, is_foreign in [
        (folder / RECORD, not read_record(folder)),
        (best, keeps_best and not (best / TABLE).exists()),
    ]:
        if is_foreign and path.exists():
            raise UsageError(
                f"{path} is not what `zoo train` wrote, and the run would write over it. Move it."
            )


def read_record(folder: Path) -> dict[str, Any]:
    """Return the run's flags, or {} for a run of 0.1.0 and for another program's run.json."""
    file = folder / RECORD
    try:
        record = json.loads(file.read_bytes()) if file.is_file() else {}
    except ValueError as error:
        raise UsageError(f"{file} is damaged ({error}). Mend it, or delete it.") from error
    match record:
        case {"versions": [{"rllib-zoo": _}, *_]}:
            return record
    return {}


def write_record(folder: Path, record: dict[str, Any]) -> None:
    versions = {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}
    record = record | {"versions": [*record.get("versions", [])]}
    if versions not in record["versions"]:
        record["versions"].append(versions)
    try:
        with replacing_file(folder / RECORD) as partial:
            partial.write_text(json.dumps(record, indent=2, default=str) + "\n")
    except OSError as error:
        raise UsageError(f"Cannot write {folder / RECORD}: {error}") from error


def _is_made(folder: Path) -> bool:
    try:
        folder.mkdir()
    except FileExistsError:
        return False
    return True
