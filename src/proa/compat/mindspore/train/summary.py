"""Logs of a run, as TensorBoard reads them."""

from __future__ import annotations

import os
import time
from typing import Any, Self

import numpy as np

from proa._engine.extras import install_hint
from proa._lib.paths import provide as _provide

__all__ = ["SummaryRecord"]

_METHODS = {"scalar": "add_scalar", "histogram": "add_histogram", "tensor": "add_histogram", "image": "add_images"}


class SummaryRecord:
    """Writes scalars, histograms and images to `log_dir`. The options that name and limit files have no effect."""

    def __init__(self, log_dir: Any, *more: Any, **options: Any) -> None:
        try:
            from tensorboardX import SummaryWriter
        except ImportError as error:
            raise ImportError(f"MindSpore's summaries need tensorboardX. {install_hint('logs')}") from error
        self.log_dir, self._open = os.fspath(log_dir), SummaryWriter
        self._writer: Any = None
        self._values: list[tuple[str, str, np.ndarray]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self.close()

    def add_value(self, plugin: str, name: str, value: Any) -> None:
        """Keep a value for the next `record`."""
        if plugin not in _METHODS:
            raise NotImplementedError(f"SummaryRecord: plugin must be one of {list(_METHODS)}, got {plugin!r}.")
        self._values.append((_METHODS[plugin], name, np.array(value)))

    def record(self, step: int, train_network: Any = None, plugin_filter: None = None) -> bool:
        """Write the values that were added, under `step`."""
        self._writer = self._writer or self._open(self.log_dir, filename_suffix=f".{time.time_ns()}")
        for method, name, value in self._values:
            getattr(self._writer, method)(name, value, step)
        self._values.clear()
        return True

    def flush(self) -> None:
        """Put what was written on disk."""
        if self._writer is not None:
            self._writer.flush()

    def close(self) -> None:
        """End the file."""
        if self._writer is not None:
            self._writer.close()
        self._writer = None


__path__: list[str] = []
_provide(__name__, {"summary_record": __name__})
