"""Holds back SIGTERM and Ctrl-C until the work has reached a point at which it can be saved."""

from __future__ import annotations

import signal
import sys
import threading
import time
from typing import Any, Self

_ECHO_SECONDS = 0.2  # A launcher may pass on the Ctrl-C that the terminal has already sent.
_HELD = [signal.SIGINT, signal.SIGTERM]
if sys.platform == "win32":  # where no other process can send SIGTERM
    _HELD.append(signal.SIGBREAK)


class HeldSignals:
    """A context in which those signals only set `pending`. A second Ctrl-C acts at once."""

    def __init__(self) -> None:
        self.pending: int | None = None
        self._since = 0.0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in _HELD:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self._previous.items():
            if signal.getsignal(number) == self._note:
                signal.signal(number, handler)
        self.deliver()

    def _note(self, number: int, frame: Any) -> None:
        if self.pending is None:
            self.pending, self._since = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._since > _ECHO_SECONDS:
            self.pending = number
            self.deliver()

    def deliver(self) -> None:
        """Do what the pending signal would have done. In place of dying, exit with the status of that death."""
        number, self.pending = self.pending, None
        if number is None:
            return
        if not callable(handler := self._previous[number]):
            raise SystemExit(128 + number)
        handler(number, None)
