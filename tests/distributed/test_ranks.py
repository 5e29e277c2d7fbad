"""Jobs of real ranks. Each costs seconds, so there are few."""

import contextlib
import os
import time

import numpy as np
import pytest
import support
from distributed import jobs

pytest.importorskip("mpi4py")

EVERYTHING = """
import sys
import paddle.distributed as dist
from distributed import collectives, jobs

def main(folder):
    for check in *collectives.CHECKS, collectives.check_pairs:
        check(dist.get_rank(), dist.get_world_size())
    jobs.record(folder, jobs.RUNS)

if __name__ == "__main__":
    dist.spawn(main, sys.argv[1:], nprocs=3)
"""

COMPILED = """
import sys
import numpy as np
import support
import paddle.distributed as dist
from distributed import collectives, jobs
from proa._engine.core.recorder import Recorder

collectives.check_laziness(dist.get_rank(), 2)
jobs.record(sys.argv[1], ["batch norm"])
cuts, run = [], Recorder.run
Recorder.run = lambda self, reason: (cuts.append(reason), run(self, reason))
again = jobs.batch_norm()
Recorder.run = run
assert dist.get_rank() == 0 or cuts == ["optimizer step"] * 4, cuts
with np.load(f"{sys.argv[1]}/{dist.get_rank()}.npz") as first:
    for key, value in again.items():
        support.assert_same_bits(value, first[f"batch norm/{key}"])
print("done on", dist.get_rank())
dist.all_reduce(jobs.paddle.ones([1]), sync_op=False)  # which nothing ever reads
"""


def results(folder, size):
    first, *others = (dict(np.load(folder / f"{rank}.npz")) for rank in range(size))
    for other in others:
        for key, value in first.items():
            support.assert_same_bits(other[key], value, key)
    return first


def assert_as_one_process(found, name):
    with support.backend("reference"):
        expected = jobs.RUNS[name]()
    for key, value in expected.items():
        support.assert_close(found[f"{name}/{key}"], value, 2e-5, f"{name}/{key}", floor=1)


@pytest.fixture(scope="module")
def three_spawned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "main.py").write_text(EVERYTHING)
    support.output_of(jobs.start("-m", "proa", "run", folder / "main.py", folder))
    return results(folder, 3)


@pytest.mark.parametrize("name", jobs.RUNS)
def test_ranks_equal_one_process_on_the_whole_batch(three_spawned, name):
    assert_as_one_process(three_spawned, name)


def test_buckets_do_not_change_the_bits(three_spawned):
    for key in (key for key in three_spawned if key.startswith("batch norm")):
        support.assert_same_bits(three_spawned[key.replace("batch norm", "small buckets")], three_spawned[key])


def test_two_ranks_run_whole_steps_and_repeat_exactly(tmp_path):
    (tmp_path / "main.py").write_text(COMPILED)
    job = jobs.launch("--gpus", "0,1", "--log_dir", tmp_path, tmp_path / "main.py", tmp_path, PROA_BACKEND="cpu")
    assert support.output_of(job) == "done on 0\n"
    assert (tmp_path / "workerlog.1").read_text() == "done on 1\n"
    assert_as_one_process(results(tmp_path, 2), "batch norm")


FAULTY = """
import os, pathlib, signal, subprocess, sys, time
import paddle, paddle.distributed as dist
from proa._lib.communication.shared_memory import segments

rank, x = dist.get_rank(), paddle.ones([2])
child = subprocess.Popen(["sleep", "500"])
pathlib.Path(sys.argv[1], f"{rank}.pids").write_text(f"{os.getpid()} {child.pid}")
pathlib.Path(sys.argv[1], f"{rank}.files").write_text(" ".join(segments()))
dist.barrier()
exec(sys.argv[2 + rank])
"""
REDUCE, SLEEP = "dist.all_reduce(x); x.numpy()", "time.sleep(500)"
IMPATIENT = "import datetime; dist.barrier(dist.new_group(timeout=datetime.timedelta(seconds=0.2)))"
SKIPS_A_BAD_BATCH = f"""
try:
    y = paddle.gather(x, (x @ x * 9).astype("int64")); dist.all_reduce(y, sync_op=False); y.numpy()
except (IndexError, ValueError):
    {REDUCE}
"""
FAULTS = {
    "killed": (REDUCE, "os.kill(os.getpid(), signal.SIGKILL)", ["1 was killed"]),
    "leaves early": (REDUCE, "", ["all_reduce of float32[2]", "end"]),
    "mismatch": (REDUCE, f"x = x[:1]; {REDUCE}", ["ranks disagree", "float32[2]", "float32[1]"]),
    "silent": (IMPATIENT, SLEEP, ["no answer from rank 1 for 0.2 s"]),
    "raises": (SLEEP, SKIPS_A_BAD_BATCH, ["Rank 1 of 2 has failed", "Traceback", "rank 1 is out of step"]),
}


def is_running(pid):
    with contextlib.suppress(OSError), open(f"/proc/{pid}/stat") as stat:
        return stat.read().rpartition(") ")[2][0] != "Z"
    return False


@pytest.mark.skipif(not os.path.exists("/proc/self"), reason="it looks for orphans in /proc")
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_ends_the_whole_job_and_is_named(tmp_path, fault):
    *lines, phrases = FAULTS[fault]
    (tmp_path / "main.py").write_text(FAULTY)
    job = jobs.launch("-n", 2, tmp_path / "main.py", tmp_path, *lines)
    try:
        errors = job.communicate(timeout=100)[1]
    finally:
        job.kill()
    assert job.returncode == 1 and all(phrase in errors for phrase in phrases), errors
    pids = [pid for rank in range(2) for pid in (tmp_path / f"{rank}.pids").read_text().split()]
    for _ in range(500):  # A killed process takes a moment to go.
        if any(map(is_running, pids)):
            time.sleep(0.01)
    assert not any(map(is_running, pids))
    assert (files := (tmp_path / "0.files").read_text().split()) and not any(map(os.path.exists, files))
