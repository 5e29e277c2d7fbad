"""Recomputation, and the manual exchange of gradients."""

from proa._paths import provide
from proa.distributed.fleet._recompute import recompute, recompute_sequential

__all__ = ["recompute", "recompute_sequential"]
__path__: list[str] = []  # so that the paths below can be imported

provide(__name__, {"hybrid_parallel_util": "proa.distributed.fleet._fleet"})
