"""Keeps the terminal for progress, and goes on when it is gone."""

import logging
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from tqdm import tqdm

from ..training.progress import Console

_STDOUT, _STDERR = 1, 2


class Terminal(Console):
    """A text stream to the real stderr, while all else that the process prints is caught."""

    encoding = "utf-8"

    def __init__(self, descriptor: int, caught: int) -> None:
        self._descriptor, self._caught = descriptor, caught

    def write(self, text: str) -> None:
        with suppress(OSError):  # A closed terminal or pipe must not end the run.
            os.write(self._descriptor, text.encode(self.encoding, "replace"))

    def flush(self) -> None:
        pass

    def columns(self) -> int:
        """Return the terminal's width, or a default where it reports none, as in a container."""
        return (os.get_terminal_size(self._descriptor).columns if self.isatty() else 0) or 100

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def say(self, line: str) -> None:
        self.write(("\r\033[K" if self.isatty() else "") + f"{line}\n")

    def bar(self, **settings: Any) -> Any:
        return tqdm(file=self, disable=not self.isatty(), ncols=self.columns() - 1, **settings)

    def log_to(self, file: Path) -> None:
        """Send the output that has been caught so far to the file, and all that follows."""
        _flush()
        with file.open("ab") as log, open(self._caught, "rb", closefd=False) as caught:
            caught.seek(0)
            shutil.copyfileobj(caught, log)
            _send_output_to(log.fileno(), log.fileno())


@contextmanager
def output_caught() -> Iterator[Terminal]:
    """Catch all output but the zoo's warnings, by file descriptor, since Ray's C++ prints too."""
    _flush()
    with ExitStack() as undo:
        caught = undo.enter_context(TemporaryFile())
        out, err = os.dup(_STDOUT), os.dup(_STDERR)
        undo.callback(os.close, out)
        undo.callback(os.close, err)
        _send_output_to(caught.fileno(), caught.fileno())
        undo.callback(_send_output_to, out, err)
        undo.callback(_flush)

        terminal = Terminal(err, caught.fileno())
        handler, logger = logging.StreamHandler(terminal), logging.getLogger("zoo")
        logger.addHandler(handler)
        undo.callback(logger.removeHandler, handler)
        yield terminal


def print_if_open(text: str) -> None:
    try:
        print(text, flush=True)
    except OSError:  # Python would try again as it exits, and change the exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), _STDOUT)


def _send_output_to(out: int, err: int) -> None:
    os.dup2(out, _STDOUT)
    os.dup2(err, _STDERR)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
