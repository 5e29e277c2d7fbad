"""The original's private questions about parallel training, which published programs ask too."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

from proa.compat.mindspore import context
from proa.compat.mindspore.communication.management import _peers

_get_parallel_mode, _get_device_num, _get_global_rank, _get_gradients_mean, _get_parameter_broadcast = (
    functools.partial(context.get_auto_parallel_context, key)
    for key in ("parallel_mode", "device_num", "global_rank", "gradients_mean", "parameter_broadcast")
)
_get_mirror_mean = _get_gradients_mean
_get_enable_parallel_optimizer, _get_full_batch, _get_pipeline_stages = (
    functools.partial(context.get_auto_parallel_context, key)
    for key in ("enable_parallel_optimizer", "full_batch", "pipeline_stages")
)


def _is_data_parallel() -> bool:
    return _get_parallel_mode() in (context.ParallelMode.DATA_PARALLEL, context.ParallelMode.HYBRID_PARALLEL)


def _broadcast_if_asked(parameters: Iterable[Any]) -> None:
    """With `parameter_broadcast`, give every rank the first one's values."""
    if _is_data_parallel() and _get_parameter_broadcast():
        from proa._lib.communication.reducer import broadcast_state

        broadcast_state(_peers(), [each._leaf for each in parameters if not each.layerwise_parallel])


class _Settings:
    """The settings of `set_auto_parallel_context`, each with a `get_` and a `set_` method."""

    def __getattr__(self, name: str) -> Any:
        action, _, key = name.partition("_")
        if key.startswith("all_reduce_fusion_split"):  # which only tunes the exchanges
            return lambda *args, **kwargs: [] if action == "get" else None
        if key in context._parallel and action == "get":
            return functools.partial(context.get_auto_parallel_context, key)
        if key in context._parallel and action == "set":
            return lambda value: context.set_auto_parallel_context(**{key: value})
        raise AttributeError(f"auto_parallel_context() has no method {name!r} in proa.", name=name)


auto_parallel_context = _Settings


def _is_sharding_propagation() -> bool:
    return False
