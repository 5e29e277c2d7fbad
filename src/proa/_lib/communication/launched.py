"""Where a launcher has put this process. Only this module reads the launchers' variables."""

from __future__ import annotations

import os
from typing import NamedTuple

from proa._engine.ir.settings import SettingError

# The variables for the number of ranks, the rank, and the rank on its machine.
PADDLE = "PADDLE_TRAINERS_NUM", "PADDLE_TRAINER_ID", "PADDLE_RANK_IN_NODE"
OPEN_MPI = "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"
PMI = "PMI_SIZE", "PMI_RANK", "MPI_LOCALRANKID"
SLURM = "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_LOCALID"
GPUS = "FLAGS_selected_gpus"  # numbers among the visible GPUs, which the ranks of a machine take in turn
PMI_STEP = "PMI_JOBID"  # the step of Slurm's that has set PMI's variables

_PMI_CHANNELS = "PMI_FD", "PMI_PORT", "PMI_CONTROL_PORT"  # through which MPI finds the other ranks
_REMEDY = "Start the job with `proa launch`, mpiexec or `srun --mpi=pmi2`, or set PADDLE_TRAINERS_NUM=1 to run alone."


class Place(NamedTuple):
    size: int
    rank: int
    local_rank: int


def _read(names: tuple[str, str, str]) -> Place | None:
    if not (size := os.environ.get(names[0])):
        return None
    rank = os.environ.get(names[1]) or "0"
    if not (size.isdecimal() and rank.isdecimal() and int(rank) < int(size)):
        raise SettingError(f"{names[1]}={rank!r} is not a rank among {names[0]}={size!r}.")
    if not (local := os.environ.get(names[2]) or rank).isdecimal():
        raise SettingError(f"{names[2]}={local!r} is not a rank.")
    return Place(int(size), int(rank), int(local))


def _is_in_slurm_shell() -> bool:
    """A command typed into `srun --pty bash` inherits all the variables of a task. Real tasks have no terminal."""
    if "SLURM_PTY_PORT" not in os.environ or os.environ.get("SLURM_TASK_PID") == str(os.getpid()):
        return False
    try:
        os.close(os.open(os.ctermid(), os.O_RDONLY))
    except OSError:
        return False
    return True


def _is_inherited(rank: str, step: str) -> bool:
    """Whether a channel is that of a Slurm shell, from which `sbatch` or `srun` has copied it to this step."""
    own = f".{os.environ.get('SLURM_JOB_ID')}.{os.environ.get('SLURM_STEP_ID')}"
    is_slurms = "SLURM_PTY_PORT" in os.environ and os.environ.get(rank) == "0" and step in os.environ
    return is_slurms and not f".{os.environ[step]}".endswith(own)


def _started() -> tuple[Place, str | None]:
    """The innermost launcher's numbers. If MPI cannot reach the ranks that it claims, also the variable that does."""
    if found := _read(OPEN_MPI):
        return found, None if "PMIX_RANK" in os.environ else OPEN_MPI[0]
    has_pmi = PMI[2] in os.environ or not _is_inherited(PMI[1], PMI_STEP)
    has_pmix = "PMIX_RANK" in os.environ and not _is_inherited("PMIX_RANK", "PMIX_NAMESPACE")
    is_reachable = has_pmix or (has_pmi and any(name in os.environ for name in _PMI_CHANNELS))
    found, task = _read(PMI) if has_pmi else None, _read(SLURM)
    if found and (PMI[2] in os.environ or not task or task[:2] != found[:2]):  # an mpiexec, and not Slurm's own PMI
        return found, None if is_reachable else PMI[0]
    # A first task that can reach no other is a shell, or the command that a batch script has wrapped in srun.
    if not task or (task.rank == 0 and (not is_reachable or _is_in_slurm_shell())):
        return Place(1, 0, 0), None
    return task, None if is_reachable else SLURM[0]


def claimed() -> Place:
    """This process's place, whether or not the other ranks can be reached."""
    found = _started()[0]
    return found._replace(size=1, rank=0) if os.environ.get(PADDLE[0]) == "1" else found


def place() -> Place:
    """This process's place among ranks that it can reach. A claim of others is an error: it would shard the data."""
    (found, doubtful), stated = _started(), _read(PADDLE)
    if stated and stated.size == 1:
        return found._replace(size=1, rank=0)
    if stated and stated.size != found.size:
        raise SettingError(f"{PADDLE[0]}={stated.size}, but the job has {found.size} process(es). {_REMEDY}")
    if stated and stated.rank != found.rank and PADDLE[1] in os.environ:
        raise SettingError(f"{PADDLE[1]}={stated.rank}, but the launcher has started this as rank {found.rank}.")
    if doubtful and found.size > 1:
        raise SettingError(f"{doubtful}={found.size}, but nothing connects this process to other ranks. {_REMEDY}")
    return found


def numbers(name: str, text: str) -> list[int]:
    """Those of a list of GPUs such as "0,1"."""
    items = [item.strip() for item in text.split(",") if item.strip()]
    if not all(item.isdecimal() for item in items):
        raise SettingError(f"{name} takes numbers such as 0,1, got {text!r}.")
    return list(map(int, items))


def selected_gpus() -> list[int]:
    """The GPUs that were chosen for this process: a rank's own, or for a lone process any, by default none."""
    chosen, found = numbers(GPUS, os.environ.get(GPUS, "")), _started()[0]
    if found.size == 1:
        return chosen
    return [chosen[found.local_rank % len(chosen)] if chosen else found.local_rank]


def publish() -> None:
    """Set the variables of Paddle's own launcher, which programs read for themselves."""
    found, doubtful = _started()
    if found.size > 1 and not doubtful and PADDLE[0] not in os.environ:
        os.environ.update(zip(PADDLE, map(str, found)))
        os.environ.update({"PADDLE_LOCAL_RANK": str(found.local_rank), GPUS: str(selected_gpus()[0])})
