"""Replaces a checkpoint or a file so that a whole one is on the disk at every moment.

No portable call swaps two folders. So the new one is renamed to NAME.zoo-new once it is whole, and
readers take that if NAME is gone. Only folders with such a name are ever deleted.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


def whole(folder: Path) -> Path:
    """Return the folder, or its successor if a crash came between the two renames."""
    if folder.exists():
        return folder
    # Release 0.2.0 called it NAME.new. A user may choose that name too, so it is only ever read.
    successors = _beside(folder, "zoo-new"), _beside(folder, "new")
    return next(filter(Path.is_dir, successors), folder)


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Give an empty folder to fill, which then takes this one's place. One writer at a time.

    Whatever else the old folder holds, such as a user's notes, moves into the new one.
    """
    partial, new, old = (_beside(folder, f"zoo-{stage}") for stage in ("partial", "new", "old"))
    if whole(folder) == new:
        new.rename(folder)
    _retire(old, folder)
    _remove(partial, new)
    try:
        partial.mkdir()
        yield partial
        for path in [*partial.rglob("*"), partial]:
            _sync(path)
        partial.rename(new)
    finally:
        _remove(partial)
    if os.path.lexists(folder):
        folder.rename(old)
    new.rename(folder)
    _sync(folder.parent)
    _retire(old, folder)


@contextmanager
def replacing_file(file: Path) -> Iterator[Path]:
    """Give a path to write to. The file stays as it is until the block ends with no error."""
    target = file.resolve()  # A link stays a link.
    if target.exists() and not target.is_file():
        raise FileExistsError(f"{file} exists, and is not a regular file.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".zoo-", dir=target.parent) as scratch:
        partial = Path(scratch, file.name)
        yield partial
        _sync(partial)
        if target.exists():
            shutil.copymode(target, partial)
        # An ONNX file of over 2 GB has its weights in a second file.
        for companion in set(Path(scratch).iterdir()) - {partial}:
            companion.replace(target.with_name(companion.name))
        partial.replace(target)


def _beside(folder: Path, suffix: str) -> Path:
    return folder.parent / f"{folder.name}.{suffix}"


def _retire(old: Path, successor: Path) -> None:
    """Delete an old checkpoint, but keep all in it that its successor has not replaced."""
    if old.is_symlink():  # What it points to is somebody else's.
        old.unlink()
    elif old.is_dir() and successor.is_dir():
        _move_missing(old, successor)
        _remove(old)


def _move_missing(source: Path, target: Path) -> None:
    for path in list(source.iterdir()):
        twin = target / path.name
        if not os.path.lexists(twin):
            path.rename(twin)
        elif path.is_dir() and twin.is_dir() and not path.is_symlink():
            _move_missing(path, twin)


def _remove(*folders: Path) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
