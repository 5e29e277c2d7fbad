"""Recomputation, and the manual exchange of gradients."""

import logging

from proa._lib.paths import provide
from proa.distributed.fleet._recompute import recompute, recompute_sequential

__all__ = ["recompute", "recompute_sequential"]
__path__: list[str] = []  # so that the paths below can be imported

logger = logging.getLogger("proa.distributed.fleet")

provide(__name__, {
    "hybrid_parallel_util": "proa.distributed.fleet._fleet",
    "sequence_parallel_utils": "proa.distributed.fleet._sequence_parallel",
    "log_util": __name__,
})  # fmt: skip
