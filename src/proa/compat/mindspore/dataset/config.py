"""Settings that all datasets share."""

from __future__ import annotations

import os
import random
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from proa._lib.workers.arguments import count
from proa.compat.mindspore import _seed

# These tune the original's queues and threads. They are stored, and cannot change a result here.
_WITHOUT_EFFECT: dict[str, Any] = {
    "prefetch_size": 16, "numa_enable": False, "monitor_sampling_interval": 1000, "callback_timeout": 60,
    "auto_num_workers": False, "enable_shared_mem": True, "enable_autotune": False, "autotune_interval": 0,
    "auto_offload": False, "enable_watchdog": True, "fast_recovery": True, "multiprocessing_timeout_interval": 300,
    "multiprocessing_start_method": "fork", "sending_batches": 0,
}  # fmt: skip

__all__ = ["set_seed", "get_seed", "set_num_parallel_workers", "get_num_parallel_workers"]

_UNSEEDED = 5489
_state = SimpleNamespace(seed=None, global_seed=None, workers=None)


def set_seed(seed: int) -> None:
    """Fix the order and the augmentations of every dataset, and seed NumPy's and Python's generators."""
    _state.seed, _state.global_seed = count("dataset.config.set_seed", "seed", seed, 0), _seed.get_seed()
    random.seed(_state.seed)
    np.random.seed(_state.seed % 2**32)


def _chosen_seed() -> int | None:
    """The later of this module's seed and `mindspore.set_seed`'s."""
    return _state.seed if _seed.get_seed() == _state.global_seed else _seed.get_seed()


def get_seed() -> int:
    """The seed, which is 5489 until one is set."""
    return _UNSEEDED if (seed := _chosen_seed()) is None else seed


def set_num_parallel_workers(num: int) -> None:
    """Choose how many processes decode and transform images where a dataset does not say."""
    _state.workers = count("dataset.config.set_num_parallel_workers", "num", num)


def get_num_parallel_workers() -> int:
    """What `set_num_parallel_workers` chose; at first the number of cores, up to 8."""
    return _state.workers or min(8, os.cpu_count() or 1)


def _accessors(name: str) -> dict[str, Callable[..., Any]]:
    def store(*values: Any, **named: Any) -> None:
        """Store a setting that has no effect in proa."""
        _WITHOUT_EFFECT[name] = [*values, *named.values()][0]

    def stored() -> Any:
        """A setting that has no effect in proa."""
        return _WITHOUT_EFFECT[name]

    return {f"set_{name}": store, f"get_{name}": stored}


for _name in _WITHOUT_EFFECT:
    globals().update(_accessors(_name))
    __all__ += list(_accessors(_name))
