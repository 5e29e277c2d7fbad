"""Settings of the original's devices, memory and compiler. None can change a result here."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from proa.autograd import is_grad_enabled, set_grad_enabled
from proa.compat.mindspore._jit import lazy_inline
from proa.device import empty_cache, synchronize

__all__ = [
    "synchronize", "empty_cache", "cell_attr_register", "set_memory", "set_cpu_affinity", "launch_blocking",
    "dispatch_threads_num", "set_kernel_launch_group", "precision_mode", "threads_num",
]  # fmt: skip

cell_attr_register = lazy_inline
cells_compile_cache: dict[int, Any] = {}  # Programs enter the cells that they copy.


def _hint(*args: Any, **kwargs: Any) -> None:
    """Has no effect."""


set_memory = set_cpu_affinity = launch_blocking = dispatch_threads_num = set_kernel_launch_group = _hint
precision_mode = threads_num = _hint

_pynative_executor = SimpleNamespace(sync=synchronize, enable_grad=is_grad_enabled, set_enable_grad=set_grad_enabled)
MSContext = SimpleNamespace(get_instance=lambda: SimpleNamespace(get_ascend_soc_version=lambda: ""))
