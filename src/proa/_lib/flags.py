"""Paddle's process-wide flags."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa._engine.core import numerics, views
from proa._engine.ir import settings

_LEVEL, _STRIDES = "FLAGS_check_nan_inf_level", "FLAGS_use_stride_kernel"

# These tune allocators and GPU libraries that proa does not use. They are remembered, and change nothing.
_hints: dict[str, Any] = {
    "FLAGS_fast_eager_deletion_mode": True,
    "FLAGS_memory_fraction_of_eager_deletion": 1.0,
    "FLAGS_paddle_num_threads": 1,
    "FLAGS_sort_sum_gradient": False,
    "FLAGS_sync_nccl_allreduce": True,
    "FLAGS_allocator_strategy": "auto_growth",
    "FLAGS_call_stack_level": 1,
    "FLAGS_conv_workspace_size_limit": 512,
    "FLAGS_cpu_deterministic": False,
    "FLAGS_cudnn_batchnorm_spatial_persistent": False,
    "FLAGS_cudnn_deterministic": False,
    "FLAGS_cudnn_exhaustive_search": False,
    "FLAGS_eager_delete_tensor_gb": 0.0,
    "FLAGS_embedding_deterministic": 0,
    "FLAGS_fraction_of_gpu_memory_to_use": 0.92,
    "FLAGS_max_inplace_grad_add": 0,
    "FLAGS_use_mkldnn": False,
    "FLAGS_use_onednn": False,
}


def _known(caller: str, names: Sequence[str]) -> dict[str, Any]:
    flags = {numerics.FLAG: numerics.active, _LEVEL: 0, _STRIDES: views.has_strides, **_hints}
    for name in names:
        if name not in flags:
            raise ValueError(f"{caller}: the flag {name!r} is not supported; choose from {', '.join(flags)}.")
    return {name: flags[name] for name in names}


def get_flags(flags: str | Sequence[str]) -> dict[str, Any]:
    """The values of one flag or several, by name."""
    if not isinstance(flags, str | list | tuple):
        raise TypeError(f"get_flags: expected a name or a list of names, got {type(flags).__name__}.")
    return _known("get_flags", [flags] if isinstance(flags, str) else flags)


def set_flags(flags: dict[str, Any]) -> None:
    """Set flags by name. "FLAGS_check_nan_inf" stops the program at the first op that makes a NaN or an infinity."""
    if not isinstance(flags, dict):
        raise TypeError(f"set_flags: expected a dict, got {type(flags).__name__}.")
    _known("set_flags", list(flags))
    if flags.get(_LEVEL, 0) != 0:
        raise NotImplementedError(f"set_flags: {_LEVEL}={flags[_LEVEL]!r} is not supported; the check always raises.")
    checks, has_strides = _is_on(flags, numerics.FLAG, numerics.active), _is_on(flags, _STRIDES, views.has_strides)
    numerics.switch(checks)
    views.has_strides = has_strides
    _hints.update({name: value for name, value in flags.items() if name in _hints})


def _is_on(flags: dict[str, Any], name: str, present: bool) -> bool:
    if (text := str(flags.get(name, present))) not in numerics.TRUE + numerics.FALSE:
        raise ValueError(f"set_flags: {name} must be True or False, got {flags[name]!r}.")
    return text in numerics.TRUE


views.has_strides = settings.choice(_STRIDES, *numerics.TRUE, *numerics.FALSE) in numerics.TRUE
