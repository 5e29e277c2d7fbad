"""Recomputation, and the manual exchange of gradients."""

import logging

from proa._lib.paths import provide
from proa._lib.unsupported import unsupported
from proa.distributed.fleet._recompute import recompute, recompute_sequential
from proa.distributed.fleet._roles import NO_SERVERS

__all__ = ["recompute", "recompute_sequential"]
__path__: list[str] = []  # so that the paths below can be imported

logger = logging.getLogger("proa.distributed.fleet")

_PATH, _MASTER = "paddle.distributed.fleet.utils", "pass master_grad=True to amp.decorate."
MixPrecisionLayer = unsupported(f"{_PATH}.mix_precision_utils.MixPrecisionLayer", _MASTER)
MixPrecisionOptimizer = unsupported(f"{_PATH}.mix_precision_utils.MixPrecisionOptimizer", _MASTER)
MixPrecisionScaler = unsupported(f"{_PATH}.mix_precision_utils.MixPrecisionScaler", _MASTER)
_GPUEventTimer = unsupported(f"{_PATH}.timer_helper._GPUEventTimer", "time with device.Event.")
wait_server_ready = unsupported("paddle.distributed.fleet.base.private_helper_function.wait_server_ready", NO_SERVERS)

provide(__name__, {
    "hybrid_parallel_util": "proa.distributed.fleet._fleet",
    "sequence_parallel_utils": "proa.distributed.fleet._sequence_parallel",
    "log_util mix_precision_utils timer_helper": __name__,
})  # fmt: skip


def get_timers() -> None:
    """Raises as Paddle does without a pipeline, whose stages these would time."""
    raise AssertionError("get_timers: the timers are not initialized.")
