"""Replaces a checkpoint so that a whole one is on the disk at every moment.

No portable call swaps two folders. So the new one is renamed to NAME.new once it is whole, and
readers take that if NAME is gone.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def whole(folder: Path) -> Path:
    """The folder, or its successor if a crash came between the two renames."""
    new = folder.parent / f"{folder.name}.new"
    return new if new.is_dir() and not folder.exists() else folder


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Gives an empty folder to fill. One writer at a time."""
    partial, new, old = (folder.with_name(f"{folder.name}.{x}") for x in ("partial", "new", "old"))
    if whole(folder) == new:
        new.rename(folder)
    _remove(partial, new, old)
    try:
        partial.mkdir()
        yield partial
        for path in [*partial.rglob("*"), partial]:
            _sync(path)
        partial.rename(new)
    finally:
        _remove(partial)
    if folder.exists():
        folder.rename(old)
    new.rename(folder)
    _sync(folder.parent)
    _remove(old)


def _remove(*folders: Path) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
