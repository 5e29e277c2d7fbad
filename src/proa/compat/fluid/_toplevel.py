"""The names that 1.x and the 2.0 beta had on `paddle` itself."""

from __future__ import annotations

from proa._lib import flags, paths
from proa.compat.fluid.framework import _manual_program_seed
from proa.compat.paddle import framework

# Flags of 1.x that cannot change a result.
_HINTS = {
    "FLAGS_sort_sum_gradient": False, "FLAGS_memory_fraction_of_eager_deletion": 1.0,
    "FLAGS_fast_eager_deletion_mode": True, "FLAGS_sync_nccl_allreduce": True, "FLAGS_paddle_num_threads": 1,
}  # fmt: skip


def install() -> None:
    flags._hints.update(_HINTS | flags._hints)
    if not hasattr(framework, "random"):
        paths.provide("proa.compat.paddle.framework", {"random": "proa.tensor"})
    vars(framework)["random"]._manual_program_seed = _manual_program_seed
