"""Starts the ranks through mpiexec, and sees to it that they end together."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from proa._lib.communication import launched, shared_memory
from proa._lib.communication.wire import INSTALL, INTERRUPTED, check_platform
from proa._lib.gpus import among_visible

FOLDER = "PROA_JOB_FOLDER"  # where the ranks of one machine leave their process ids and exit statuses

_OF_AN_OUTER_JOB = {
    *launched.PADDLE, *launched.OPEN_MPI, *launched.PMI, *launched.SLURM, launched.PMI_STEP, launched.GPUS, FOLDER
}  # fmt: skip
_GRACE_SECONDS = 3  # for mpiexec to pass on the last output
# Shared memory, or else the loopback interface.
_ONE_MACHINE = {"UCX_TLS": "self,sm", "FI_TCP_IFACE": "lo", "FI_SOCKETS_IFACE": "lo", "OMPI_MCA_btl": "self,vader"}


def _mpiexec(is_local: bool) -> str:
    # Unlike the usual one, the forker listens on no port.
    for folder in sysconfig.get_path("scripts"), None:
        for name in ["mpiexec.gforker"] * is_local + ["mpiexec"]:
            if (found := shutil.which(name, path=folder)) and importlib.util.find_spec("mpi4py"):
                return found
    raise ImportError(INSTALL)


def chosen_gpus(name: str, text: str | None, ranks: int | None) -> list[int]:
    """The GPUs that the option `name` lists, or else those of FLAGS_selected_gpus if `ranks` need not share them."""
    if text:
        return among_visible(name, text)
    selected = launched.numbers(launched.GPUS, os.environ.get(launched.GPUS, ""))
    return selected if len(selected) >= (ranks or 1) else []


def end_with_parent() -> None:
    """Have Linux kill this process if its parent dies, so that a killed launcher leaves no rank behind."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # PR_SET_PDEATHSIG


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


class Job:
    """`count` ranks that each run `_rank` with `arguments`. `payload` is left for them in the job's folder.

    The ranks of a machine take `gpus` in turn, by default all that are visible.
    """

    def __init__(
        self, count: int, arguments: Sequence[str], gpus: Sequence[int], hosts: str | None = None, payload: bytes = b""
    ) -> None:
        check_platform()
        command = [_mpiexec(hosts is None), *(["-hosts", hosts] if hosts else []), "-n", str(count)]
        if hosts is None and (problem := shared_memory.shortage(count)):
            raise OSError(f"{problem}.")
        environment = {name: value for name, value in os.environ.items() if name not in _OF_AN_OUTER_JOB}
        environment |= {launched.GPUS: ",".join(map(str, gpus))} if gpus else {}
        self._temporary = tempfile.TemporaryDirectory(prefix="proa-job-")
        self.count, self.folder, self.failure = count, Path(self._temporary.name), ""
        (self.folder / "payload").write_bytes(payload)
        if hosts is None:
            from proa._engine.backends.cpu.host import thread_count

            threads = os.environ.get("PROA_THREADS") or str(max(thread_count() // count, 1))
            environment = _ONE_MACHINE | {"OMP_NUM_THREADS": threads} | environment | {FOLDER: str(self.folder)}
        self.process = subprocess.Popen(
            [*command, sys.executable, "-m", "proa._cli.rank", *arguments],
            env=environment, stdin=subprocess.DEVNULL, start_new_session=True, preexec_fn=end_with_parent,
        )  # fmt: skip

    def _numbers(self, suffix: str) -> dict[int, int]:
        texts = {int(path.stem): path.read_text() for path in self.folder.glob(f"*.{suffix}")}
        return {rank: int(text) for rank, text in sorted(texts.items()) if text}

    def signal(self, number: int) -> None:
        """Pass a signal to the ranks. On other machines mpiexec does that."""
        for pid in [pid for pid in self._numbers("pid").values() if _is_alive(pid)] or [self.process.pid]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def _first_failure(self) -> int:
        gone = [rank for rank, pid in self._numbers("pid").items() if not _is_alive(pid)]
        statuses = self._numbers("status")
        # When a rank dies, mpiexec interrupts the others, so an interruption is the least likely cause.
        causes = [(status, f"rank {rank} ended with status {status}") for rank, status in statuses.items() if status]
        causes += [(1, f"rank {rank} was killed or has crashed") for rank in gone if rank not in statuses]
        status, self.failure = min(causes, key=lambda cause: cause[0] == INTERRUPTED, default=(0, ""))
        return status

    def wait(self, timeout: float | None = None) -> int | None:
        """The job's exit status, with its cause in `failure`, or None if it is still running after `timeout`."""
        start = time.monotonic()
        while not (status := self._first_failure()) and self.process.poll() is None:
            if timeout is not None and time.monotonic() - start > timeout:
                return None
            time.sleep(0.02)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(_GRACE_SECONDS)
        status = status or self._first_failure()
        self.kill()
        code = self.process.returncode
        self.failure = self.failure or (f"mpiexec ended with status {code}" if code else "")
        return status or (128 - code if code < 0 else code)

    def kill(self) -> None:
        """End whatever is left of the job, the ranks' own children included."""
        for group in [*self._numbers("pid").values(), self.process.pid]:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(group, signal.SIGKILL)
        self.process.wait()
        for segment in {line for path in self.folder.glob("*.segments") for line in path.read_text().split()}:
            Path(segment).unlink(missing_ok=True)
        self._temporary.cleanup()
