"""Exchanges that travel while the backward pass goes on."""

import pytest
import support
from distributed import jobs

import proa
from proa._lib.communication.reducer import _buckets

pytest.importorskip("mpi4py")

DEEP = """
import os, sys, time

import paddle, paddle.distributed as dist
import support
from distributed import jobs
from proa._engine.backends.cpu import plan
from proa._engine.core import recorder
from proa._engine.core.trie import trie
from proa._lib.communication import wire as _wire

def deep(dtype="float32"):
    jobs.begin()
    net = paddle.nn.Sequential(*[layer for _ in range(4) for layer in (paddle.nn.Linear(6, 6), paddle.nn.Tanh())])
    model = paddle.DataParallel(net.astype(dtype), comm_buffer_size=2e-4)
    return jobs.train(model, ((model(x.astype(dtype)) ** 2).mean() for x in jobs.batches(4, 4, 6)))

dist.init_parallel_env()
rank, wire, call_host = dist.get_rank(), _wire.current, plan._OnHost.call
"""

SAME_BITS = """
runs = deep, lambda: deep("bfloat16"), jobs.batch_norm, jobs.overflow, jobs.sparse_rows, jobs.program
plans, overlapped = [], plan.overlapped
plan.overlapped = lambda commands: plans.append(overlapped(commands)) or plans[-1]
found = [run() for run in runs]
steps = ["".join(getattr(command, "part", "k")[0] for command in commands) for commands in plans]
assert any(step.count("kb") == 4 and step.rindex("b") < step.index("e") for step in steps), steps

def interrupted(self, *arguments):
    if self.part == "end" and rank == 1:
        plan._OnHost.call = call_host
        raise KeyboardInterrupt
    call_host(self, *arguments)

plan._OnHost.call, x, stops = interrupted, paddle.full([3], rank + 1.0), 0
dist.all_reduce(x, sync_op=False)
try:
    x.numpy()
except KeyboardInterrupt:
    stops += 1
assert (stops, x.tolist()) == (rank, [3, 3, 3])

recorder.synchronize()
trie.clear()
background, wire.background = wire.background, None
for run, results in zip(runs, found):
    for key, value in run().items():
        support.assert_same_bits(results[key], value, key)
wire.background = background
print("done")
dist.all_reduce(paddle.ones([7]), sync_op=False)  # which runs as the program exits
"""

FAULT = """
def faulty(self, *arguments):
    if self.part == "beginning" and rank == 1:
        exec(sys.argv[1])
    call_host(self, *arguments)

dist.barrier()
os.environ["PROA_DISTRIBUTED_TIMEOUT"], plan._OnHost.call = sys.argv[2], faulty
deep()
"""


def launch(folder, program, *arguments):
    (folder / "main.py").write_text(DEEP + program)
    return jobs.launch("-n", 2, folder / "main.py", *arguments, PROA_BACKEND="cpu", PROA_OVERLAP="1")


def test_exchanges_begin_among_the_kernels_and_change_no_bit(tmp_path):
    assert support.output_of(launch(tmp_path, SAME_BITS)) == "done\ndone\n"


@pytest.mark.parametrize(
    ("line", "seconds", "phrase"),
    [
        ("os.kill(os.getpid(), 9)", 100, "1 was killed"),
        ("time.sleep(500)", 0.3, "no answer from rank 1 for 0.3 s"),
        ("self.op.attrs['what'] = 'something else'", 100, "ranks disagree"),
    ],
)
def test_a_fault_in_the_background_ends_the_job_and_is_named(tmp_path, line, seconds, phrase):
    job = launch(tmp_path, FAULT, line, seconds)
    try:
        errors = job.communicate(timeout=90)[1]
    finally:
        job.kill()
    assert job.returncode == 1 and phrase in errors, errors


def test_buckets_shrink_towards_the_first_layers():
    tensors = [proa.zeros([1], dtype) for dtype in ["int32"] * 11 + ["int8"]]
    assert _buckets(tensors, 16, 4) == [[11], [7, 8, 9, 10], [3, 4, 5, 6], [1, 2], [0]]
