"""Starts a worker where there is no `fork`.

The script is not run again, so it needs no `if __name__ == "__main__"`. What it has defined travels by value.
"""

from __future__ import annotations

import functools
import io
import multiprocessing
import pickle
import sys
import threading
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import ForkingPickler
from typing import Any

import cloudpickle

from proa._engine.core import devices, recorder
from proa._engine.ir import dtypes
from proa._lib.data import images
from proa._lib.workers.fetching import Apart
from proa._lib.workers.transport import descendants

_starting = threading.Lock()


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        # Only multiprocessing can send pipes and shared values.
        self.dispatch_table = {**ForkingPickler(file).dispatch_table, **cloudpickle.Pickler.dispatch_table}
        super().__init__(file, pickle.HIGHEST_PROTOCOL)


def dumps(thing: Any) -> bytes:
    _Pickler(file := io.BytesIO()).dump(thing)
    return file.getvalue()


class _ByValue:
    """Unpickles as `call`. The new process reads all the bytes before its slow imports, so workers start together."""

    def __init__(self, call: Any) -> None:
        self.call = call
        self.error: Exception | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            return pickle.loads, (dumps(self.call),)
        except Exception as error:
            # Windows has started the process by now, and with nothing to read it would take some other pipe.
            self.error = error
            return functools.partial, (int,)


def start(serve: Callable[[], None], name: str) -> BaseProcess:
    call = functools.partial(_run, serve, dtypes.default_float(), images.get_image_backend())
    target: Any = _ByValue(call)
    process = multiprocessing.get_context("spawn").Process(target=target, name=name, daemon=True)
    main = sys.modules["__main__"]
    with _starting:
        # multiprocessing imports the main module in the new process, unless it goes by this name.
        spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
        try:
            process.start()
        finally:
            main.__spec__ = spec
    if target.error:
        process.join()
        raise TypeError(
            "DataLoader: this system cannot fork, so each worker needs a pickle of the dataset, collate_fn and "
            f"worker_init_fn: {target.error}. Open files and databases on first use, or pass num_workers=0."
        ) from target.error
    return process


def _run(serve: Callable[[], None], default_float: dtypes.DType, image_backend: str) -> None:
    """Make this process what a forked one would be."""
    devices.use("cpu")
    recorder.set_default_float(default_float)
    images.set_image_backend(image_backend)
    for kind in descendants(object):
        if kind.__module__ == "__main__":  # Its objects can then go back, as those of the script's own class.
            setattr(sys.modules["__main__"], kind.__qualname__, kind)
    with Apart():
        serve()
