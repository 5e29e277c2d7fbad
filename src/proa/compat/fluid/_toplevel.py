"""The names that 1.x and the 2.0 beta had on `paddle` itself."""

from __future__ import annotations

from proa import _flags, _paths, framework
from proa.compat.fluid.framework import _manual_program_seed

# Flags of 1.x that cannot change a result.
_HINTS = {
    "FLAGS_sort_sum_gradient": False, "FLAGS_memory_fraction_of_eager_deletion": 1.0,
    "FLAGS_fast_eager_deletion_mode": True, "FLAGS_sync_nccl_allreduce": True, "FLAGS_paddle_num_threads": 1,
}  # fmt: skip


def install() -> None:
    _flags._hints.update(_HINTS | _flags._hints)
    if not hasattr(framework, "random"):
        _paths.provide("proa.framework", {"random": "proa.tensor"})
    vars(framework)["random"]._manual_program_seed = _manual_program_seed
