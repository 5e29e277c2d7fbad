"""Paddle's collectives. They write into their arguments, name ranks as the job does, and pass no gradient."""

from __future__ import annotations

import enum
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, ParamSpec

from proa._engine import release
from proa._engine.core import devices, recorder, views
from proa._engine.core.primitives.movement import concat, reshaped, take_slice
from proa._engine.core.tensor import Tensor, from_array, read, spec_of, wrap
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._lib.communication.communicator import Communicator, in_either_mode
from proa._lib.mode import in_dynamic_mode
from proa.distributed import _letters
from proa.distributed._groups import Group, peers_of


class ReduceOp(enum.IntEnum):
    """How the values of the ranks are combined."""

    SUM, MAX, MIN, PROD, AVG = range(5)


_P = ParamSpec("_P")
_HOW = dict(zip(ReduceOp, ("sum", "max", "min", "prod", "mean")))


class Task:
    """What a collective returns. The tensor of a receive must be waited for before it is used."""

    def __init__(self, finish: Callable[[], None] | None = None) -> None:
        self._finish = finish

    def wait(self, timeout: Any = None) -> bool:
        """Block until the result can be used."""
        if self._finish is not None:
            self._finish()
        self._finish = None
        return True

    def is_completed(self) -> bool:
        """Whether the result can be used. For a receive this waits, so that polling ends."""
        return self.wait()

    synchronize = wait


def _task(peers: Communicator | None, sync_op: bool) -> Task:
    """For a recorded collective. On the CPU Paddle's block, so programs may count on them as on a barrier."""
    is_direct = in_dynamic_mode() and type(recorder.state.recorder) is recorder.Recorder
    task = Task(peers.flush if peers and peers.size > 1 and is_direct and devices.current() == "cpu" else None)
    if sync_op:
        task.wait()
    return task


def _input_first_in_paddle_2(*names: str) -> Callable[[Callable[_P, Task]], Callable[_P, Task]]:
    """Paddle 3 has swapped the first two parameters, which were `names`."""

    def decorate(function: Callable[..., Task]) -> Callable[..., Task]:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Task:
            if release.of("paddle")[0] >= 3:
                return function(*args, **kwargs)
            if len(args) > 1:
                return function(args[1], args[0], *args[2:], **kwargs)
            return function(**dict(zip(names, args)), **kwargs)

        return call

    return decorate


def _how(name: str, op: Any, tensor: Tensor) -> str:
    if op not in _HOW:
        raise ValueError(f"{name}: op must be a ReduceOp, got {op!r}.")
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name}: expected a Tensor, got {type(tensor).__name__}.")
    if op == ReduceOp.AVG and not tensor.dtype.is_float:
        raise DTypeError(f"{name}: ReduceOp.AVG needs a floating-point tensor, got {tensor.dtype.name}.")
    return _HOW[op]


def member(name: str, peers: Communicator, rank: Any) -> int:
    """The place in the group of a rank of the job."""
    if rank not in peers.ranks:
        raise ValueError(f"{name}: rank {rank!r} is not among the group's ranks {list(peers.ranks)}.")
    return peers.ranks.index(rank)


def one_each(name: str, peers: Communicator, items: Sequence[Any] | None) -> Sequence[Any]:
    if items is None or len(items) != peers.size:
        raise ValueError(f"{name}: expected one item for each of {peers.size} ranks, got {len(items or ())}.")
    return items


def _eager_peers(name: str, group: Group | None) -> Communicator | None:
    if not in_dynamic_mode():
        raise NotImplementedError(f"{name} cannot be part of a static program; all_reduce and all_gather can.")
    return peers_of(group)


def _fill(name: str, target: Tensor, source: Tensor) -> None:
    if source.size != target.size or source.dtype is not target.dtype:
        raise ShapeError(f"{name}: {spec_of(source)} has arrived, which does not fit {spec_of(target)}.")
    views.write(target, reshaped(source, target.shape)._value)


def _fill_list(name: str, targets: Any, sources: Sequence[Tensor]) -> None:
    """An empty list grows, a full one has its tensors overwritten, and a tensor takes them all."""
    if isinstance(targets, Tensor):
        return _fill(name, targets, concat(*[reshaped(part, part.shape or [1]) for part in sources], axis=0))
    if len(targets) not in (0, len(sources)):
        raise ValueError(f"{name}: the list for the results must have 0 or {len(sources)} items, got {len(targets)}.")
    fitting = [isinstance(x, Tensor) and (x.shape, x.dtype) == (y.shape, y.dtype) for x, y in zip(targets, sources)]
    if in_dynamic_mode() and all(fitting) and len(set(map(id, targets))) == len(sources):
        for target, source in zip(targets, sources):  # They may be views of one buffer.
            views.write(target, source._value)
    else:
        targets[:] = sources


def _rows(x: Tensor, sizes: Sequence[int]) -> list[Tensor]:
    ends = itertools.accumulate(sizes)
    return [take_slice(wrap(x._value), {0: range(end - size, end)}) for size, end in zip(sizes, ends)]


def _equal_sizes(name: str, peers: Communicator, x: Tensor) -> list[int]:
    if not x.ndim or x.shape[0] % peers.size:
        raise ShapeError(f"{name}: the first axis of {x.shape} does not divide among {peers.size} ranks.")
    return [x.shape[0] // peers.size] * peers.size


def _combine(name: str, tensor: Tensor, peers: Communicator, how: str | int, keeps: bool = True) -> None:
    def overwrite(x: Tensor) -> Tensor:
        (result,) = peers.combine([wrap(x._value)], how, name)
        if keeps:
            views.write(x, result._value)
        return result

    if peers.size > 1:
        in_either_mode(name, overwrite, tensor)


def all_reduce(
    tensor: Tensor, op: int = ReduceOp.SUM, group: Group | None = None, sync_op: bool = True, *,
    use_calc_stream: bool = True,
) -> Task:  # fmt: skip
    """Replace `tensor` on every rank by its reduction over the ranks, taken in their order."""
    if peers := peers_of(group):
        _combine("all_reduce", tensor, peers, _how("all_reduce", op, tensor))
    return _task(peers, sync_op)


def reduce(
    tensor: Tensor, dst: int, op: int = ReduceOp.SUM, group: Group | None = None, sync_op: bool = True, *,
    use_calc_stream: bool = True,
) -> Task:  # fmt: skip
    """`all_reduce` that changes `tensor` only on the rank `dst`."""
    if peers := peers_of(group):
        keeps = member("reduce", peers, dst) == peers.rank
        _combine(f"reduce to rank {dst}", tensor, peers, _how("reduce", op, tensor), keeps)
    return _task(peers, sync_op)


def broadcast(
    tensor: Tensor, src: int, group: Group | None = None, sync_op: bool = True, *, use_calc_stream: bool = True
) -> Task:
    """Give `tensor` on every rank the value that it has on `src`."""
    if peers := peers_of(group):
        _combine("broadcast", tensor, peers, member("broadcast", peers, src))
    return _task(peers, sync_op)


def all_gather(
    tensor_list: list[Tensor] | Tensor, tensor: Tensor, group: Group | None = None, sync_op: bool = True, *,
    use_calc_stream: bool = True,
) -> Task:  # fmt: skip
    """Fill `tensor_list` with the `tensor` of each rank, which all have one shape."""

    def gathered(x: Tensor) -> list[Tensor]:
        assert peers is not None
        return [reshaped(row, x.shape) for row in _rows(peers.stack(x, "all_gather"), [1] * peers.size)]

    if peers := peers_of(group):
        _fill_list("all_gather", tensor_list, in_either_mode("all_gather", gathered, tensor))
    return _task(peers, sync_op)


def reduce_scatter(
    tensor: Tensor, tensor_list: Sequence[Tensor] | Tensor, op: int = ReduceOp.SUM, group: Group | None = None,
    sync_op: bool = True,
) -> Task:  # fmt: skip
    """On rank i, make `tensor` the reduction over the ranks of `tensor_list[i]`."""
    name = "reduce_scatter"
    if peers := _eager_peers(name, group):
        if isinstance(tensor_list, Tensor):
            tensor_list = _rows(tensor_list, _equal_sizes(name, peers, tensor_list))
        parts = [wrap(part._value) for part in one_each(name, peers, tensor_list)]
        _fill(name, tensor, peers.combine(parts, _how(name, op, tensor), name)[peers.rank])
    return _task(peers, sync_op)


def _deal(name: str, peers: Communicator, tensors: Sequence[Tensor | None]) -> list[Any]:
    arrays = peers.deal([None if x is None else read(x) for x in one_each(name, peers, tensors)], name)
    return [None if array is None else from_array(array) for array in arrays]


def scatter(
    tensor: Tensor, tensor_list: Sequence[Tensor] | None = None, src: int = 0, group: Group | None = None,
    sync_op: bool = True, *, use_calc_stream: bool = True,
) -> Task:  # fmt: skip
    """On rank i, make `tensor` what `tensor_list[i]` is on `src`."""
    if peers := _eager_peers("scatter", group):
        root = member("scatter", peers, src)
        parts = one_each("scatter", peers, tensor_list) if root == peers.rank else [None] * peers.size
        _fill("scatter", tensor, _deal(f"scatter from rank {src}", peers, parts)[root])
    return Task()


def gather(
    tensor: Tensor, gather_list: list[Tensor] | None = None, dst: int = 0, group: Group | None = None,
    sync_op: bool = True,
) -> Task:  # fmt: skip
    """On `dst`, fill `gather_list` with the `tensor` of each rank."""
    if peers := _eager_peers("gather", group):
        root = member("gather", peers, dst)
        parts = _deal(f"gather to rank {dst}", peers, [tensor if rank == dst else None for rank in peers.ranks])
        if root == peers.rank and gather_list is not None:
            _fill_list("gather", gather_list, parts)
    return Task()


@_input_first_in_paddle_2("in_tensor_list", "out_tensor_list")
def alltoall(
    out_tensor_list: list[Tensor], in_tensor_list: list[Tensor], group: Group | None = None, sync_op: bool = True
) -> Task:
    """Send item i of `in_tensor_list` to rank i, and fill `out_tensor_list` with what each rank sends here.

    Paddle 2 takes the two lists the other way round. An empty list is the output in either place.
    """
    if not len(in_tensor_list):
        out_tensor_list, in_tensor_list = in_tensor_list, out_tensor_list
    if peers := _eager_peers("alltoall", group):
        _fill_list("alltoall", out_tensor_list, _deal("alltoall", peers, in_tensor_list))
    return Task()


@_input_first_in_paddle_2("in_tensor", "out_tensor")
def alltoall_single(
    out_tensor: Tensor, in_tensor: Tensor, in_split_sizes: Sequence[int] | None = None,
    out_split_sizes: Sequence[int] | None = None, group: Group | None = None, sync_op: bool = True,
) -> Task:  # fmt: skip
    """`alltoall` of the parts of one tensor along its first axis, by default equal ones."""
    name = "alltoall_single"
    if peers := _eager_peers(name, group):
        sizes = in_split_sizes or _equal_sizes(name, peers, in_tensor)
        if sum(sizes) != in_tensor.shape[0]:
            raise ShapeError(f"{name}: in_split_sizes {list(sizes)} do not add up to {in_tensor.shape[0]}.")
        parts = _deal(name, peers, _rows(in_tensor, sizes))
        if out_split_sizes and (found := [part.shape[0] for part in parts]) != list(out_split_sizes):
            raise ShapeError(f"{name}: parts of sizes {found} have arrived, not {list(out_split_sizes)}.")
        _fill_list(name, out_tensor, parts)
    return Task()


def barrier(group: Group | None = None) -> None:
    """Wait until every rank of the group has come here."""
    if peers := peers_of(group):
        peers.barrier()


def wait(tensor: Tensor, group: Group | None = None, use_calc_stream: bool = True) -> None:
    """Finish the collectives and receives that were called."""
    if peers := peers_of(group):
        peers.flush()
        _letters.receive_expected(peers)


def send(
    tensor: Tensor, dst: int = 0, group: Group | None = None, sync_op: bool = True, *, use_calc_stream: bool = True
) -> Task:
    """Send a copy of `tensor` to the rank `dst`. It does not wait for that to arrive."""
    if peers := _eager_peers("send", group):
        _letters.send(peers, read(tensor), member("send", peers, dst))
    return Task()


def recv(
    tensor: Tensor, src: int = 0, group: Group | None = None, sync_op: bool = True, *, use_calc_stream: bool = True
) -> Task:
    """Overwrite `tensor` with the next one that `src` sends: now, or without `sync_op` in the task's `wait`."""
    if not (peers := _eager_peers("recv", group)):
        return Task()
    task = Task(_letters.expect(peers, member("recv", peers, src), lambda x: _fill("recv", tensor, from_array(x))))
    if sync_op and use_calc_stream:
        task.wait()
    return task


def isend(tensor: Tensor, dst: int, group: Group | None = None) -> Task:
    """`send` without `sync_op`."""
    return send(tensor, dst, group, sync_op=False)


def irecv(tensor: Tensor, src: Any = None, group: Group | None = None) -> Task:
    """`recv` without `sync_op`. `src` must be given."""
    return recv(tensor, src, group, sync_op=False)


class P2POp(NamedTuple):
    """A call of `isend` or `irecv`, for `batch_isend_irecv`."""

    op: Callable[..., Task]
    tensor: Tensor
    peer: int
    group: Group | None = None


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Task]:
    """Begin each call, and return their tasks."""
    return [call.op(call.tensor, call.peer, call.group) for call in p2p_op_list]
