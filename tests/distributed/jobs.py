"""Starts real ranks, and holds the training runs that they and the tests share."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from proa.distributed.fleet.utils.hybrid_parallel_util import fused_allreduce_gradients

import proa as paddle
import proa.distributed as dist
from proa import nn
from proa.distributed import fleet
from proa.nn._sync_norm import SyncBatchNorm

HERE = Path(__file__).parent


def start(*arguments, **variables):
    """`python *arguments`, on the back end that needs no compiling unless told otherwise."""
    path = os.pathsep.join(filter(None, [str(HERE.parent), os.environ.get("PYTHONPATH")]))
    settings = {"PYTHONPATH": path, "PROA_BACKEND": "reference", "PROA_DISTRIBUTED_TIMEOUT": "120"} | variables
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, *map(str, arguments)], env=os.environ | settings, **pipes)


def launch(*arguments, **variables):
    return start("-m", "proa.distributed.launch", *arguments, **variables)


def share(array):
    """This rank's part of a batch."""
    return np.array_split(array, dist.get_world_size())[dist.get_rank()]


def batches(count, *shape):
    rng = np.random.default_rng(0)
    return [paddle.to_tensor(share(rng.standard_normal(shape, np.float32) + 1)) for _ in range(count)]


def begin():
    paddle.seed(dist.get_rank())  # Only the broadcast can make the weights agree.


def weights(layer):
    return {name: value.numpy() for name, value in layer.state_dict().items()}


def train(model, losses, optimizer=None):
    optimizer = optimizer or paddle.optimizer.Momentum(0.05, parameters=model.parameters(), weight_decay=0.1)
    for loss in losses:
        loss.backward()
        if dist.get_rank() == 0:
            float(loss)  # So the ranks cut their graphs in different places.
        optimizer.step()
        optimizer.clear_grad()
    return weights(model)


def batch_norm(bucket=25):
    begin()
    net = nn.Sequential(nn.Linear(5, 6), nn.BatchNorm(6, act="tanh"), nn.Linear(6, 2))
    model = paddle.DataParallel(SyncBatchNorm.convert_sync_batchnorm(net), comm_buffer_size=bucket)
    return train(model, ((model(x) ** 2).mean() for x in batches(4, 12, 5)))


def images():
    begin()
    model = paddle.DataParallel(nn.Sequential(nn.Conv2D(2, 3, 3), SyncBatchNorm(3), nn.Sigmoid()))
    if dist.get_rank() == 0:
        model.parameters()[0].register_hook(lambda grad: None)  # So only this rank walks the tape.
    return train(model, ((model(x) ** 2).mean() for x in batches(2, 6, 2, 5, 4)))


def accumulation(by_hand=False):
    begin()
    model = paddle.DataParallel(nn.Linear(5, 2))
    optimizer = paddle.optimizer.SGD(0.1, model.parameters())
    for index, x in enumerate(batches(4, 6, 5)):
        with model.no_sync() if by_hand or index % 2 == 0 else contextlib.nullcontext():
            (fleet.utils.recompute(model, x) ** 2).mean().backward()
        if index % 2:
            if by_hand:
                fused_allreduce_gradients(model.parameters(), None)
            optimizer.step()
            optimizer.clear_grad()
    return weights(model)


def unused():
    """Each sixth of the batch has a head of its own, and one head is never used."""
    begin()
    heads = nn.LayerList([nn.Linear(5, 1) for _ in range(7)])
    model, own = paddle.DataParallel(heads, find_unused_parameters=True), share(np.arange(6)).tolist()
    return train(model, (sum(heads[i](row) ** 2 for i, row in zip(own, x)) / len(own) for x in batches(2, 6, 5)))


def sparse_rows():
    begin()
    model = paddle.DataParallel(nn.Embedding(40, 3, sparse=True))
    ids = np.random.default_rng(0).integers(40, size=(3, 6))
    optimizer = paddle.optimizer.Adam(0.1, parameters=model.parameters(), lazy_mode=True)
    return train(model, ((model(paddle.to_tensor(share(row))) ** 2).mean() for row in ids), optimizer)


def overflow():
    """The second batch overflows on the last rank alone."""
    begin()
    model, scaler = paddle.DataParallel(nn.Linear(5, 2)), paddle.amp.GradScaler(init_loss_scaling=8)
    optimizer = paddle.optimizer.SGD(0.1, model.parameters())
    for index, x in enumerate(batches(3, 6, 5)):
        is_bad = index == 1 and dist.get_rank() == dist.get_world_size() - 1
        scaler.scale((model(x * (1e30 if is_bad else 1)) ** 2).mean()).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
    return weights(model) | {"scale": scaler.state_dict()["scale"]}


def through_fleet():
    begin()
    fleet.init(is_collective=True)
    model = fleet.distributed_model(nn.Linear(5, 2))
    optimizer = fleet.distributed_optimizer(paddle.optimizer.Adam(0.1, parameters=model.parameters()))
    return train(model, ((model(x) ** 2).mean() for x in batches(2, 6, 5)), optimizer)


def program(amp=False):
    begin()
    data, strategy = [x.numpy() for x in batches(3, 6, 5)], fleet.DistributedStrategy()
    strategy.amp, strategy.amp_configs = amp, {"custom_black_list": ["matmul_v2", "linear"], "init_loss_scaling": 4}
    paddle.enable_static()
    try:
        main, startup = paddle.static.Program(), paddle.static.Program()
        with paddle.static.program_guard(main, startup), paddle.static.scope_guard(paddle.static.Scope()):
            loss = (SyncBatchNorm(2)(nn.Linear(5, 2)(paddle.static.data("x", [None, 5]))).tanh() ** 2).mean()
            shown = loss.detach() * 1
            dist.all_reduce(shown, dist.ReduceOp.AVG)
            fleet.distributed_optimizer(paddle.optimizer.Momentum(0.1), strategy).minimize(loss)
            executor = paddle.static.Executor()
            executor.run(startup)
            for x in data:
                executor.run(main, {"x": x}, [shown] if dist.get_rank() == 0 else [])
            return dict(enumerate(executor.run(main, {"x": data[0]}, [shown, *main.all_parameters()])))
    finally:
        paddle.disable_static()


RUNS = {
    "batch norm": batch_norm,
    "small buckets": lambda: batch_norm(bucket=1e-4),
    "images": images,
    "no_sync": accumulation,
    "fused_allreduce_gradients": lambda: accumulation(by_hand=True),
    "unused": unused,
    "sparse rows": sparse_rows,
    "overflow": overflow,
    "fleet": through_fleet,
    "program": program,
    "program with amp": lambda: program(amp=True),
}


def record(folder, names):
    """On each rank: do these runs, and write their results."""
    dist.init_parallel_env()
    results = {name: RUNS[name]() for name in names}
    np.savez(Path(folder, str(dist.get_rank())), **{f"{n}/{k}": v for n in names for k, v in results[n].items()})
