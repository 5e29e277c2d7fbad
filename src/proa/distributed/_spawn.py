"""Starts the ranks from inside a program."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable, Sequence
from typing import Any

from proa._lib.communication import launched
from proa._lib.communication.wire import DistributedError
from proa.device.cuda import device_count

_DEVICE_LISTS = ("gpus", "xpus", "selected_gpus", "selected_devices")
_HINTS = ("start_method", "backend", "started_port", "print_config", "use_paddlecloud")


class SpawnContext:
    """The ranks that `spawn` has started."""

    def __init__(self, job: Any) -> None:
        self._job = job

    def join(self, timeout: float | None = None) -> bool:
        """Wait for the ranks, and tell whether they have ended. If one has failed, this raises."""
        if self._job is None:
            return True
        try:
            status = self._job.wait(timeout)
        except BaseException:
            self._job.kill()
            raise
        if status is None:
            return False
        job, self._job = self._job, None
        if status:
            raise DistributedError(f"spawn: {job.failure}.")
        return True


def spawn(
    func: Callable[..., Any], args: Sequence[Any] = (), nprocs: int = -1, join: bool = True, daemon: bool = False,
    **options: Any,
) -> SpawnContext:  # fmt: skip
    """Call `func(*args)` in `nprocs` new ranks on this machine, which end with this process at the latest.

    By default there is one for each of `gpus`, or of the visible GPUs. With `join`, a single rank is this process.
    """
    if os.environ.get("PROA_SPAWN_IMPORTING"):
        raise RuntimeError("spawn: each rank imports the main module, so call this under `if __name__ == '__main__':`.")
    if unknown := [name for name in options if name not in _DEVICE_LISTS + _HINTS]:
        raise NotImplementedError(f"spawn: the option {unknown[0]} is not supported; for hosts use `proa launch`.")
    import multiprocessing.spawn

    from proa._lib.communication.job import Job, chosen_gpus

    listed = next((str(options[name]) for name in _DEVICE_LISTS if options.get(name) is not None), None)
    gpus = chosen_gpus("spawn: gpus", listed and listed.strip("[]()"), nprocs)
    if nprocs == -1:
        nprocs = len(gpus) or device_count() or 1
    if nprocs < 1:
        raise ValueError(f"spawn: nprocs must be -1 or positive, got {nprocs}.")
    if nprocs == 1 and join:
        os.environ.update({launched.GPUS: ",".join(map(str, gpus))} if gpus else {})
        func(*args)
        return SpawnContext(None)
    preparation = multiprocessing.spawn.get_preparation_data("rank")
    del preparation["authkey"], preparation["start_method"]
    payload = pickle.dumps(preparation) + pickle.dumps((func, tuple(args)))
    context = SpawnContext(Job(nprocs, [], gpus, payload=payload))
    if join:
        context.join()
    return context
