"""Turns the signals that would end a run into a request to save and stop."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from .progress import Console

_STOPPING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


class Stop:
    """Notes the first signal to stop, so that the run can finish its update before it ends."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self.signal: int | None = None
        self._may_interrupt = True
        self._heard: list[signal.Signals] = []

    @contextmanager
    def listening(self) -> Iterator[None]:
        before = {number: signal.getsignal(number) for number in _STOPPING}
        self._heard = [
            number
            for number, handler in before.items()
            if (number, handler) != (signal.SIGHUP, signal.SIG_IGN)  # Under nohup.
        ]
        self._listen()
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    @contextmanager
    def starting_ray(self) -> Iterator[None]:
        """Block the signals, so that processes started meanwhile outlive one to the whole group."""
        before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPPING)
        try:
            yield
        finally:
            self._listen()  # Ray has set a handler of its own.
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    @contextmanager
    def uninterrupted(self) -> Iterator[None]:
        self._may_interrupt = False
        try:
            yield
        finally:
            self._may_interrupt = True

    def _listen(self) -> None:
        for number in self._heard:
            signal.signal(number, self._note)

    def _note(self, number: int, _: object) -> None:
        if self.signal is None:
            self.signal = number
            self._console.say("Stopping after this iteration. Press Ctrl-C to stop now.")
        elif number == signal.SIGINT and self._may_interrupt:
            raise KeyboardInterrupt
