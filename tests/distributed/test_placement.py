"""Which rank a process is, and which GPU it opens."""

import logging
import os
import subprocess
import sys
import warnings

import pytest
import support

pytest.importorskip("jax")
pytest.importorskip("pty", exc_type=ImportError)

import pty

import jax
from distributed import jobs, machine

import proa as paddle
import proa.distributed as dist
from proa._engine.backends.xla import devices as xla
from proa._engine.core import devices
from proa._lib import places
from proa._lib.communication import job as _job
from proa._lib.communication import launched, shared_memory
from proa.compat import mindspore
from proa.compat.mindspore import communication
from proa.distributed import fleet

SHELL = "SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 SLURM_LOCALID=0"
TASK = "SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3 SLURM_LOCALID=1"
SUBMITTED = f"{SHELL} SLURM_PTY_PORT=1 SLURM_JOB_ID=11 SLURM_STEP_ID=0"  # from a shell
FORKED = "PMI_SIZE=2 PMI_RANK=1 PMI_FD=9"


@pytest.fixture
def given(monkeypatch):
    """Sets variables, in an environment that is thrown away."""
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(os, "getenv", os.environ.get)
    monkeypatch.setattr(places, "_has_warned", False)
    monkeypatch.setattr(places, "_is_pinned", False)
    yield lambda text: os.environ.update(item.split("=") for item in text.split())
    devices.use("cpu")
    jax.config.update("jax_cuda_visible_devices", "all")


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        (FORKED, (2, 1, 1)),
        (f"{FORKED} SLURM_STEP_NUM_TASKS=8 SLURM_PROCID=1 SLURM_LOCALID=0", (2, 1, 1)),
        (f"PMI_SIZE=4 PMI_RANK=3 PMI_FD=9 {TASK}", (4, 3, 1)),  # srun --mpi=pmi2
        (f"PMIX_RANK=3 {TASK}", (4, 3, 1)),  # srun --mpi=pmix
        (f"PMI_SIZE=4 PMI_RANK=3 PMI_FD=9 MPI_LOCALRANKID=0 {TASK}", (4, 3, 0)),  # mpiexec in an allocation
        (f"OMPI_COMM_WORLD_SIZE=8 OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_LOCAL_RANK=2 PMIX_RANK=5 {SHELL}", (8, 5, 2)),
        (f"PADDLE_TRAINERS_NUM=1 {TASK}", (1, 0, 1)),  # independent tasks, each on a GPU of its own
        ("SLURM_NTASKS=4 SLURM_PROCID=0 SLURM_LOCALID=0", (1, 0, 0)),  # a batch script
        (SHELL, (1, 0, 0)),
        (f"PMI_SIZE=4 PMI_RANK=0 {SHELL}", (1, 0, 0)),
        (f"{SUBMITTED} PMI_SIZE=4 PMI_RANK=0 PMI_FD=9 PMI_JOBID=10.0", (1, 0, 0)),
        (f"{SUBMITTED} PMI_SIZE=4 PMI_RANK=0 PMI_FD=9 PMI_JOBID=11.0", (4, 0, 0)),
        (f"{SUBMITTED} PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.10.0", (1, 0, 0)),
        (f"{SUBMITTED} PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.11.0", (4, 0, 0)),
    ],
)
def test_the_place_under_each_launcher(given, variables, place):
    given(f"{variables} SLURM_TASK_PID={os.getpid()}")
    assert (dist.get_world_size(), dist.get_rank(), fleet.local_rank()) == place
    assert dist.ParallelEnv().dev_id == place[2]
    assert len(paddle.io.DistributedBatchSampler(range(8), 1)) == 8 // place[0]


@pytest.mark.parametrize(
    ("variables", "says"),
    [
        (TASK, "SLURM_STEP_NUM_TASKS=4, but nothing connects"),
        ("PMI_SIZE=4 PMI_RANK=0", "PMI_SIZE=4, but nothing connects"),
        ("OMPI_COMM_WORLD_SIZE=4", "OMPI_COMM_WORLD_SIZE=4, but nothing connects"),
        ("PADDLE_TRAINERS_NUM=4", "PADDLE_TRAINERS_NUM=4, but the job has 1"),
        (f"PADDLE_TRAINERS_NUM=2 PADDLE_TRAINER_ID=0 {FORKED}", "started this as rank 1"),
        ("PMI_SIZE=8 PMI_RANK=8", "PMI_RANK='8' is not a rank"),
    ],
)
def test_ranks_that_cannot_be_reached_get_no_share(given, variables, says):
    given(variables)
    for share in dist.get_world_size, lambda: paddle.io.DistributedBatchSampler([1], 1), communication.get_group_size:
        with pytest.raises(ValueError, match=says):
            share()


def test_mindspore_refuses_ranks_that_were_started_by_hand(given):
    given("RANK_SIZE=8 RANK_ID=3")
    with pytest.raises(RuntimeError, match="RANK_SIZE=8, but this job has 1"):
        communication.init()


def test_a_command_typed_into_a_slurm_shell_is_alone_even_with_a_channel(given):
    given(f"{SHELL} PMI_SIZE=4 PMI_RANK=0 PMI_FD=9 SLURM_PTY_PORT=1 SLURM_TASK_PID=1")
    code = """
import os, sys
os.open(sys.argv[1], os.O_RDWR)  # A terminal becomes that of the process.
from proa._lib.communication.launched import place
print(place().size)
"""
    ours, theirs = pty.openpty()
    with open(ours), open(theirs):
        for path, size in (os.devnull, b"4\n"), (os.ttyname(theirs), b"1\n"):
            command = [sys.executable, "-c", code, path]
            assert subprocess.check_output(command, env=os.environ, start_new_session=True) == size


@pytest.mark.parametrize("request_", ["gpu", "gpu:0", "gpu:{dev_id}", "gpu:{flag}"])
@pytest.mark.parametrize(
    ("variables", "card"),
    [
        (FORKED, 1),
        (f"{FORKED} FLAGS_selected_gpus=2,3", 3),
        (f"{FORKED} CUDA_VISIBLE_DEVICES=3,2", 2),
        (f"{TASK} PMIX_RANK=3 CUDA_VISIBLE_DEVICES=2", 2),  # srun --gpus-per-task=1
        ("PMI_SIZE=8 PMI_RANK=6 PMI_FD=9", 2),
        ("FLAGS_selected_gpus=2", 2),
    ],
)
def test_a_rank_opens_only_its_own_gpu(given, monkeypatch, variables, card, request_):
    given(variables)
    client = machine.install(monkeypatch.setattr, 4)
    launched.publish()
    assert paddle.is_compiled_with_cuda() and paddle.device.cuda.get_device_name() == f"Card {card}"
    assert client.cards is None
    with warnings.catch_warnings(action="error"):
        paddle.set_device(request_.format(dev_id=dist.ParallelEnv().dev_id, flag=os.environ[launched.GPUS]))
    assert client.cards == [card] and xla.find(paddle.get_device()).card == card
    assert (client.options["memory_fraction"], client.options["preallocate"]) == (0.95, False)


def test_a_lone_process_chooses_among_the_gpus(given, monkeypatch):
    given("XLA_PYTHON_CLIENT_MEM_FRACTION=0.5")
    client = machine.install(monkeypatch.setattr, 4)
    assert [paddle.set_device(name) for name in ("gpu", "gpu:2", "gpu")] == list(map(paddle.CUDAPlace, (0, 2, 2)))
    monkeypatch.setattr(mindspore.context, "_state", type(mindspore.context._state)(**vars(mindspore.context._state)))
    mindspore.set_context(device_target="GPU")
    mindspore.set_context(device_id=3)
    assert paddle.get_device() == "gpu:3" and client.options["memory_fraction"] == 0.5
    assert vars(paddle.device.cuda.get_device_properties(1)) == {
        "name": "Card 1", "major": 8, "minor": 6, "total_memory": 80 << 30,
    }  # fmt: skip


@pytest.mark.parametrize(("device", "cards"), [("cpu", None), ("gpu:2", [2])])
def test_the_device_of_the_command_line_is_the_only_one_opened(given, monkeypatch, device, cards):
    client = machine.install(monkeypatch.setattr, 4)
    places.pin("--device", device)
    paddle.set_device("gpu:1")
    assert (paddle.get_device(), client.cards) == (device, cards)


def test_a_rank_does_not_replace_a_gpu_that_is_absent(given, monkeypatch):
    given(f"{FORKED} FLAGS_selected_gpus=4,5")
    machine.install(monkeypatch.setattr, 4)
    with pytest.raises(RuntimeError, match=r"Rank 1 cannot use GPU 5. It sees 4 GPU"):
        paddle.set_device("gpu")


@pytest.mark.parametrize(("visible", "listed", "numbers"), [("4,5,6", "6,4", [2, 0]), ("4,5", "0,1", [0, 1])])
def test_a_list_of_gpus_is_read_against_the_visible_ones(given, visible, listed, numbers):
    given(f"CUDA_VISIBLE_DEVICES={visible}")
    assert _job.chosen_gpus("--gpus", listed, None) == numbers
    with pytest.raises(ValueError, match="CUDA_VISIBLE_DEVICES shows only"):
        _job.chosen_gpus("--gpus", "4,7", None)


def _failing_plug_in(backend):
    try:
        raise RuntimeError("Unable to load cuDNN")
    except RuntimeError:
        logging.getLogger("jax._src.xla_bridge").exception("Jax plugin configuration error")
    raise RuntimeError("Unknown backend cuda")


def _failing_client(backend):
    raise RuntimeError("Unable to initialize backend 'cuda': CUDA_ERROR_OUT_OF_MEMORY")


@pytest.mark.parametrize(
    ("start", "cause"), [(None, "error 803, system has"), (_failing_plug_in, "cuDNN"), (_failing_client, "OUT_OF_MEM")]
)
def test_a_failure_of_cuda_is_reported_with_its_cause(given, monkeypatch, start, cause):
    machine.install(monkeypatch.setattr, 2, status=0 if start else 803)
    monkeypatch.setattr(jax, "local_devices", start)
    with pytest.warns(UserWarning, match=f"CUDA failed to start: .*{cause}") as caught:
        assert paddle.set_device("gpu") == paddle.CPUPlace()
    assert "pip install" not in str(caught[0].message)
    with pytest.warns(UserWarning, match=cause):
        assert not paddle.is_compiled_with_cuda()
    given(FORKED)
    with pytest.raises(RuntimeError, match=f"Rank 1 cannot use GPU 1.*{cause}"):
        paddle.set_device("gpu")


ON_GPUS = """
import os, sys
import paddle, paddle.distributed as dist
from distributed import machine

def train():
    client, env = machine.install(setattr, 8), dist.ParallelEnv()
    paddle.set_device(f"gpu:{env.dev_id}")
    print(env.rank, *client.cards, env.trainer_endpoints.index(env.current_endpoint), len(env.trainer_endpoints))

if __name__ == "__main__":
    dist.spawn(train, gpus="5,7") if sys.argv[1:] else train()
"""


@pytest.mark.parametrize("is_spawned", [False, True])
def test_launched_ranks_take_the_listed_gpus(tmp_path, is_spawned):
    (script := tmp_path / "main.py").write_text(ON_GPUS)
    command = ["run", script, "spawn"] if is_spawned else ["launch", "--gpus", "5,7", script]
    outer = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1", "SLURM_LOCALID": "0", "FLAGS_selected_gpus": "0"}
    job = jobs.start("-m", "proa", *command, CUDA_VISIBLE_DEVICES="4,5,6,7", **outer)
    assert sorted(support.output_of(job).splitlines()) == ["0 5 0 2", "1 7 1 2"]


def test_a_full_dev_shm_is_named(monkeypatch):
    monkeypatch.setattr(shared_memory, "_free", lambda: 1.5 * 2**20)
    with pytest.raises(OSError, match=r"/dev/shm is full: it has 1.5 MiB free"):
        dist.spawn(print, nprocs=2)
    with pytest.raises(OSError, match="/dev/shm is full"):
        shared_memory.prepare(launched.Place(8, 5, 1))
