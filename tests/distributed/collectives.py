"""Checks every collective against its closed form, on any number of ranks."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np

import proa as paddle
import proa.distributed as dist
from proa.distributed import fleet


def lists(tensors):
    return [tensor.tolist() for tensor in tensors]


def check_reductions(rank, size):
    folds = {"SUM": np.add, "MAX": np.maximum, "MIN": np.minimum, "PROD": np.multiply}
    for length in 5, 40_001:  # either side of where the algorithm changes
        parts = np.random.default_rng(0).standard_normal((size, length), np.float32)
        for name, fold in folds.items():
            x = paddle.to_tensor(parts[rank])
            dist.all_reduce(x, dist.ReduceOp[name]).wait()
            assert np.array_equal(x.numpy(), fold.accumulate(parts)[-1]), name  # the bits of a fold in rank order
    x = paddle.to_tensor(rank + 1.0, "float16")
    dist.all_reduce(x, dist.ReduceOp.AVG)
    assert (x.dtype, float(x)) == (paddle.float16, (size + 1) / 2)
    x = paddle.to_tensor([2**60 + rank])
    dist.reduce(x, size - 1, dist.ReduceOp.MAX)
    assert int(x) == 2**60 + rank
    x = paddle.zeros([1], "int64")
    dist.reduce_scatter(x, [paddle.to_tensor([rank + 10 * peer]) for peer in range(size)])
    assert int(x) == sum(range(size)) + 10 * rank * size
    grid = np.arange(6.0).reshape(2, 3)
    x = paddle.to_tensor(grid.T.copy()).t() if rank else paddle.to_tensor(grid)  # in different layouts
    dist.all_reduce(x)
    assert np.array_equal(x.numpy(), size * grid)


def check_laziness(rank, size):
    """One rank drops a result, and another makes two exchanges that look alike."""
    same = paddle.to_tensor([1.0])
    first, second = (same.detach() + 0 if rank else paddle.to_tensor([value]) for value in (5.0, 7.0))
    dist.all_reduce(first, sync_op=False)
    dist.all_reduce(second, sync_op=False)
    if rank == 0:
        assert float(first) == size + 4
    del first
    assert float(second) == size + 6


def check_movement(rank, size):
    everyone = list(range(size))
    for root in everyone:
        x = paddle.to_tensor([rank, rank == 0])
        dist.broadcast(x, root)
        assert x.tolist() == [root, root == 0]
    dist.all_gather(found := [], paddle.to_tensor(rank))
    assert lists(found) == everyone
    dist.all_gather(x := paddle.zeros([size], "int64"), paddle.to_tensor([rank]))
    assert x.tolist() == everyone
    dist.gather(paddle.to_tensor(rank), found := [], size - 1)
    assert lists(found) == (everyone if rank == size - 1 else [])
    dist.scatter(x := paddle.to_tensor(0), None if rank else [paddle.to_tensor(peer + 3) for peer in everyone])
    assert int(x) == rank + 3
    dist.alltoall(found := [], [paddle.to_tensor(10 * rank + peer) for peer in everyone])
    assert lists(found) == [10 * peer + rank for peer in everyone]
    dist.alltoall_single(x := paddle.zeros([size], "int64"), paddle.arange(size) + 10 * rank)
    assert x.tolist() == lists(found)


def check_a_full_list_is_written_in_place(rank, size):
    whole = paddle.zeros([size, 2])
    dist.all_gather([whole[peer] for peer in range(size)], paddle.full([2], rank + 1.0))
    assert whole.tolist() == [[peer + 1] * 2 for peer in range(size)]
    dist.all_gather(found := [paddle.zeros([1])] * size, paddle.full([1], rank))
    assert lists(found) == [[peer] for peer in range(size)]


def check_waiting(rank, size):
    """What rank 0 does before a collective has happened when it returns on the others, though they read nothing."""
    if size == 1:
        return
    path = Path(tempfile.gettempdir(), f"proa-test-{os.getppid()}")
    for index, meet in enumerate([dist.all_reduce, lambda x: dist.broadcast(x, 0, sync_op=False).wait()]):
        if rank == 0:
            time.sleep(0.05)
            path.write_text(str(index))
        meet(paddle.ones([1]))
        assert path.read_text() == str(index)
        dist.barrier()
    path.unlink(missing_ok=True)
    dist.irecv(x := paddle.zeros([1]), (rank - 1) % size)
    dist.isend(paddle.full([1], rank + 1.0), (rank + 1) % size)
    dist.wait(x)
    assert float(x) == (rank - 1) % size + 1


def check_objects(rank, size):
    dist.all_gather_object(found := [], "a" * rank)
    assert found == ["a" * peer for peer in range(size)]
    dist.broadcast_object_list(found := [{"rank": rank}], size - 1)
    assert found == [{"rank": size - 1}]
    dist.scatter_object_list(found := [], None if rank else list(range(5, 5 + size)))
    assert found == [5 + rank]
    assert fleet.util.all_reduce([rank, 1]).tolist() == [sum(range(size)), size]
    assert [name for part in fleet.util.all_gather(fleet.util.get_file_shard(list("abcde"))) for name in part] == [
        *"abcde"
    ]


def check_pairs(rank, size):
    after, before = (rank + 1) % size, (rank - 1) % size
    first, second = paddle.zeros([50_000]), paddle.zeros([1])
    tasks = [dist.irecv(first, before), dist.irecv(second, before)]
    dist.send(paddle.full([50_000], rank), after)
    dist.isend(paddle.full([1], rank + 0.5), after)
    dist.barrier()
    assert all(task.wait() for task in reversed(tasks))
    assert (float(first.min()), float(second)) == (before, before + 0.5)
    dist.send_object_list([rank], after)
    dist.recv_object_list(found := [None], before)
    assert found == [before]
    group, x = dist.new_group([size - 1, 0]), paddle.to_tensor(rank + 1)
    dist.all_reduce(x, group=group)
    assert (int(x), group.rank) == {0: (size + 1, 0), size - 1: (size + 1, 1)}.get(rank, (rank + 1, -1))
    dist.broadcast(x := paddle.to_tensor(rank), size - 1, group)
    assert int(x) == (size - 1 if group.is_member() else rank)


CHECKS = [check_reductions, check_laziness, check_movement, check_objects]
