"""Timing of kernels."""

from __future__ import annotations

import os
from typing import Any

from proa._lib.paths import provide as _provide

__all__ = ["Profiler"]


class Profiler:
    """Records kernels until `analyse`, which writes `profiler/trace.json` in `output_path`, for Perfetto or Chrome.

    The options that choose what an accelerator records have no effect.
    """

    def __init__(self, output_path: Any = "./data", start_profile: bool = True, **options: Any) -> None:
        from proa import profiler

        self._path = os.path.join(output_path, "profiler", "trace.json")
        self._profiler, self._is_running = profiler.Profiler(on_trace_ready=self._write), False
        if start_profile:
            self.start()

    def _write(self, profiler: Any) -> None:
        os.makedirs(os.path.dirname(self._path), exist_ok=True)
        profiler.export(self._path)

    def start(self) -> None:
        """Begin to record."""
        if not self._is_running:
            self._profiler.start()
        self._is_running = True

    def stop(self) -> None:
        """End the recording, and write it."""
        if self._is_running:
            self._profiler.stop()
        self._is_running = False

    def analyse(self, **options: Any) -> None:
        """`stop`."""
        self.stop()


__path__: list[str] = []
_provide(__name__, {"profiling profiler": __name__})
