"""The collectives with `use_calc_stream`, which has no effect. Results come first, in every release."""

from __future__ import annotations

from typing import Any

from proa.distributed import _collectives
from proa.distributed._collectives import all_reduce, broadcast, recv, reduce, send

__all__ = [
    "all_gather", "all_reduce", "alltoall", "alltoall_single", "broadcast", "reduce", "reduce_scatter", "recv",
    "scatter", "send", "gather",
]  # fmt: skip


def all_gather(
    tensor_or_tensor_list: Any, tensor: Any, group: Any = None, sync_op: bool = True, use_calc_stream: bool = False
) -> Any:
    """`distributed.all_gather`."""
    return _collectives.all_gather(tensor_or_tensor_list, tensor, group, sync_op)


def alltoall(
    out_tensor_or_tensor_list: Any, in_tensor_or_tensor_list: Any, group: Any = None, sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Any:  # fmt: skip
    """`distributed.alltoall` of lists, or `alltoall_single` of tensors."""
    out, given = out_tensor_or_tensor_list, in_tensor_or_tensor_list
    if isinstance(given, list | tuple):
        return _collectives.alltoall(out_tensor_list=out, in_tensor_list=[*given], group=group, sync_op=sync_op)
    return alltoall_single(out, given, group=group, sync_op=sync_op)


def alltoall_single(
    out_tensor: Any, in_tensor: Any, out_split_sizes: Any = None, in_split_sizes: Any = None, group: Any = None,
    sync_op: bool = True, use_calc_stream: bool = False,
) -> Any:  # fmt: skip
    """`distributed.alltoall_single`, with the sizes of the result first."""
    return _collectives.alltoall_single(
        out_tensor=out_tensor, in_tensor=in_tensor, in_split_sizes=in_split_sizes, out_split_sizes=out_split_sizes,
        group=group, sync_op=sync_op,
    )  # fmt: skip


def reduce_scatter(
    tensor: Any, tensor_or_tensor_list: Any, op: int = 0, group: Any = None, sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Any:  # fmt: skip
    """`distributed.reduce_scatter`."""
    return _collectives.reduce_scatter(tensor, tensor_or_tensor_list, op, group, sync_op)


def scatter(
    tensor: Any, tensor_or_tensor_list: Any = None, src: int = 0, group: Any = None, sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Any:  # fmt: skip
    """`distributed.scatter`."""
    return _collectives.scatter(tensor, tensor_or_tensor_list, src, group, sync_op)


def gather(
    tensor: Any, gather_list: Any = None, dst: int = 0, group: Any = None, sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Any:  # fmt: skip
    """`distributed.gather`."""
    return _collectives.gather(tensor, gather_list, dst, group, sync_op)
