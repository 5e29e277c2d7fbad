"""The names of sequence parallelism, which model code mentions even when it runs on one rank."""

from proa._lib.unsupported import unsupported

__all__ = [
    "ColumnSequenceParallelLinear", "RowSequenceParallelLinear", "ScatterOp", "GatherOp", "AllGatherOp",
    "ReduceScatterOp", "mark_as_sequence_parallel_parameter", "register_sequence_parallel_allreduce_hooks",
]  # fmt: skip

_PATH, _REASON = "paddle.distributed.fleet.utils.sequence_parallel_utils", "each rank holds whole sequences."
(
    ColumnSequenceParallelLinear, RowSequenceParallelLinear, ScatterOp, GatherOp, AllGatherOp, ReduceScatterOp,
    mark_as_sequence_parallel_parameter, register_sequence_parallel_allreduce_hooks,
) = (unsupported(f"{_PATH}.{name}", _REASON) for name in __all__)  # fmt: skip
ScatterOp.apply, GatherOp.apply = ScatterOp, GatherOp  # A PyLayer is called through `apply`.
AllGatherOp.apply, ReduceScatterOp.apply = AllGatherOp, ReduceScatterOp
all_gather, scatter = (unsupported(f"{_PATH}.{name}", _REASON) for name in ("all_gather", "scatter"))


def is_sequence_parallel_parameter(parameter: object) -> bool:
    """Whether it was marked as such."""
    return getattr(parameter, "sequence_parallel", False)
