"""A bad label must be reported, with a bad exit status, even if nothing that depends on it is ever read."""

from __future__ import annotations

import atexit
import sys
import traceback
from typing import Any

from proa._engine.core import recorder


def run_pending_checks() -> None:
    """Raise the first error of any thread that the program has not yet been told of."""
    with recorder.lock:
        for each in list(recorder.unchecked):
            each.run("exit")
        for each in list(recorder.unreported):
            raise recorder.unreported.pop(each)


class _Unflushable:
    """An exit handler cannot set the status. But Python exits with 120 if its last flush of `stderr` fails."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def flush(self) -> None:
        self._stream.flush()
        if sys.is_finalizing():
            raise OSError("A check of proa has failed.")


@atexit.register
def _at_exit() -> None:
    try:
        run_pending_checks()
    except Exception as error:
        traceback.print_exception(error, limit=0)
        sys.stderr = _Unflushable(sys.stderr)
