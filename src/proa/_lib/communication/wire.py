"""Messages between ranks, and the beginning and end of a job. Only this module speaks to MPI.

It uses point-to-point messages alone, so that every wait has a time limit and knows whom it waits for.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import faulthandler
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from proa._engine.core import recorder
from proa._engine.extras import install_hint
from proa._engine.ir import settings
from proa._lib.communication import ranks as _ranks
from proa._lib.communication import shared_memory
from proa._lib.communication.background import Background

# Tags. A note says what its sender is doing, and the data follows it.
NOTE, DATA, LETTER_NOTE, LETTER = range(4)
GOODBYE = "the end of its program"
INSTALL = f"Several ranks need MPI. {install_hint('mpi')}"
INTERRUPTED = 130  # the exit status after Ctrl-C

_NOTE_BYTES = 256
_FIRST_PORT = 6170  # of Paddle's launcher
_PAUSE = 200e-6  # seconds between polls while kernels need the cores; the system's buffers keep the link busy
_M_PERTURB = -6  # an option of glibc's malloc
_LARGEST_MESSAGE = 1 << 30  # Older libraries count in 32 bits.

Pending = list[tuple[int, Any]]  # requests, each after its peer


class DistributedError(RuntimeError):
    """The ranks disagree, or one is gone. The job cannot go on."""


def note_of(text: str) -> np.ndarray:
    return np.frombuffer(bytearray(text.encode()[:_NOTE_BYTES].ljust(_NOTE_BYTES)), np.uint8)


def text_of(note: np.ndarray) -> str:
    return note.tobytes().decode(errors="replace").rstrip()


class Wire:
    """This process's connection to the others."""

    def __init__(self, mpi: Any) -> None:
        self.mpi, self.world = mpi, mpi.COMM_WORLD.Dup()
        self.rank: int = self.world.rank
        self.size: int = self.world.size
        self.pid = os.getpid()
        self.failure: str | None = None  # why this rank can no longer take part
        self.sent_bytes = 0
        self.unfinished: Pending = []  # letters that no one waits for
        self.background: Background | None = None  # if exchanges overlap with kernels
        self._is_aborting = False

    def is_in_background(self) -> bool:
        return self.background is not None and self.background.is_current()

    def check_process(self, what: str) -> None:
        if os.getpid() != self.pid:
            raise DistributedError(f"{what} cannot run in a child of a rank, such as a loader's worker.")

    def check(self, what: str) -> None:
        """Return when the caller may use MPI."""
        self.check_process(what)
        if self.background:
            self.background.drain()
        if self.failure is not None:
            raise DistributedError(f"{what}: rank {self.rank} is out of step with the others, since {self.failure}.")

    def post(self, tag: int, sends: Mapping[int, np.ndarray], receives: Mapping[int, np.ndarray]) -> Pending:
        """Begin to send and receive these dense arrays, each keyed by its peer."""
        self.sent_bytes += sum(array.nbytes for array in sends.values())
        pending = []
        for begin, arrays in (self.world.Irecv, receives), (self.world.Isend, sends):
            for peer, array in arrays.items():
                raw = array.reshape(-1).view(np.uint8)
                for start in range(0, raw.size, _LARGEST_MESSAGE):
                    pending.append((peer, begin(raw[start : start + _LARGEST_MESSAGE], peer, tag)))
        return pending

    def wait(self, pending: Pending, what: str, timeout: float, *, spin: float = 0.005) -> None:
        """Data moves only while both ends poll, so poll for `spin` seconds before beginning to sleep."""
        start = time.monotonic()
        background = self.background if self.is_in_background() else None
        try:
            while pending := [entry for entry in pending if not entry[1].Test()]:
                waited = time.monotonic() - start
                if self._is_aborting:
                    self.unfinished += pending
                    raise DistributedError(f"{what}: rank {self.rank} is ending the job.")
                if waited > timeout:
                    self.unfinished += pending  # MPI may still write to their arrays.
                    silent = ", ".join(map(str, sorted({peer for peer, _ in pending})))
                    raise DistributedError(
                        f"{what}: rank {self.rank} has had no answer from rank {silent} for {timeout:g} s. "
                        f"If it is only slow, raise {_ranks.TIMEOUT}."
                    )
                if background and not background.is_awaited:
                    time.sleep(_PAUSE)
                elif waited > spin:
                    time.sleep(min(waited / 100, 0.01))
                elif hasattr(os, "sched_yield"):
                    os.sched_yield()
        except self.mpi.Exception as error:
            raise DistributedError(f"{what}: rank {self.rank} has lost its connection: {error}") from None

    def swap_notes(self, text: str, peers: Sequence[int], what: str, timeout: float) -> dict[int, str]:
        notes = {peer: note_of("") for peer in peers}
        self.wait(self.post(NOTE, dict.fromkeys(peers, note_of(text)), notes), what, timeout)
        return {peer: text_of(note) for peer, note in notes.items()}

    def send_letter(self, peer: int, data: np.ndarray) -> None:
        self.unfinished = [entry for entry in self.unfinished if not entry[1].Test()]
        self.unfinished += self.post(LETTER_NOTE, {peer: note_of(str(data.size))}, {})
        self.unfinished += self.post(LETTER, {peer: data}, {})

    def next_letter(self, peer: int, timeout: float) -> np.ndarray | None:
        """The next bytes that `peer` sends, or None if it has ended."""
        self.wait(self.post(LETTER_NOTE, {}, {peer: (note := note_of(""))}), "recv", timeout)
        if text_of(note) == GOODBYE:
            return None
        data = np.empty(int(text_of(note)), np.uint8)
        self.wait(self.post(LETTER, {}, {peer: data}), "recv", timeout, spin=2)
        return data

    def abort(self, status: int) -> NoReturn:
        """End every rank now."""
        for stream in sys.stdout, sys.stderr:
            stream.flush()
        on_end(status)
        self._is_aborting = True  # The background leaves MPI at its next poll.
        time.sleep(0.2)  # for the launcher to pass on what was printed
        self.world.Abort(status)
        os._exit(status)

    def close(self) -> None:
        """Make the exchanges that others still wait for, and leave with them."""
        if os.getpid() != self.pid or self.mpi.Is_finalized():
            return
        try:
            self.check("exit")
            recorder.synchronize("exit")
            others = [peer for peer in range(self.size) if peer != self.rank]
            self.unfinished += self.post(LETTER_NOTE, dict.fromkeys(others, note_of(GOODBYE)), {})
            for peer, text in self.swap_notes(GOODBYE, others, "exit", float("inf")).items():
                if text != GOODBYE:
                    raise DistributedError(f"Rank {self.rank} has ended, but rank {peer} is at {text}.")
            for peer in others:
                while self.next_letter(peer, _ranks.timeout()) is not None:
                    print(f"Rank {self.rank} has ended without receiving what rank {peer} sent.", file=sys.stderr)
            self.wait(self.unfinished, "exit", _ranks.timeout())
        except BaseException as error:
            sys.excepthook(type(error), error, error.__traceback__)
            self.abort(1)
        on_end(0)
        self.mpi.Finalize()


current: Wire | None = None
on_end: Callable[[int], Any] = lambda status: None  # noqa: E731 (proa's launcher listens here)


def check_platform() -> None:
    if sys.platform == "win32":
        raise NotImplementedError("Training in several processes is not supported on Windows. Use one, or WSL.")


def connect() -> Wire:
    """The connection, made on first use by all ranks together."""
    global current
    if current is None:
        check_platform()
        overlap = settings.choice("PROA_OVERLAP", "auto", "0", "1")
        place = _ranks.place()
        shared_memory.prepare(place)
        wire = Wire(_started_mpi())
        if (wire.size, wire.rank) != place[:2]:
            raise DistributedError(
                f"The environment says that this is rank {place.rank} of {place.size}, but MPI says {wire.rank} of "
                f"{wire.size}. Start the job with `proa launch`, the mpiexec of mpi4py's MPI, or srun --mpi=pmi2."
            )
        machines = _divide_cores(wire)
        _name_endpoints(wire.rank, machines)
        if overlap == "1" or (overlap == "auto" and len(set(machines)) > 1):
            wire.background = Background()
        _abort_on_error(wire)
        atexit.register(wire.close)
        current = wire
    return current


def _started_mpi() -> Any:
    try:
        import mpi4py

        mpi4py.rc(initialize=False, finalize=False)
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise ImportError(INSTALL) from error
    if not MPI.Is_initialized():
        # It waits for every rank and holds the GIL, so only this watchdog can end it.
        faulthandler.dump_traceback_later(max(_ranks.timeout(), 60), exit=True, file=2)
        with _zeroed_allocations():
            MPI.Init_thread(MPI.THREAD_SERIALIZED)
        faulthandler.cancel_dump_traceback_later()
    return MPI


@contextlib.contextmanager
def _zeroed_allocations() -> Iterator[None]:
    """MPICH publishes its address with the unused rest of a buffer, and shortens only runs of zeros.

    What Python has left in that memory would make a line too long for Slurm, and the job would not start.
    """
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    try:
        if mallopt:
            mallopt(_M_PERTURB, 0xFF)  # New blocks are filled with its complement.
        yield
    finally:
        if mallopt:
            mallopt(_M_PERTURB, 0)


def _divide_cores(wire: Wire) -> list[str]:
    """Share this machine's cores among its ranks, and give the machine of each rank."""
    from proa._engine.backends.cpu import host

    machine, cores = socket.gethostname(), os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
    ranks = wire.world.allgather((machine, cores))
    sharing = sum(name == machine and bool(cores & theirs) for name, theirs in ranks)
    if not (os.environ.get("PROA_THREADS") or os.environ.get("OMP_NUM_THREADS")):
        os.environ["PROA_THREADS"] = str(max(host.thread_count() // sharing, 1))
        host.thread_count.cache_clear()
    return [name for name, _ in ranks]


def _name_endpoints(rank: int, machines: list[str]) -> None:
    """Programs count and search this list to find their share of the data. Nothing listens at these addresses."""
    endpoints = [f"{name}:{_FIRST_PORT + machines[:index].count(name)}" for index, name in enumerate(machines)]
    os.environ.update(PADDLE_TRAINER_ENDPOINTS=",".join(endpoints), PADDLE_CURRENT_ENDPOINT=endpoints[rank])


def _abort_on_error(wire: Wire) -> None:
    previous = sys.excepthook

    def report(*error: Any) -> None:
        if os.getpid() != wire.pid:
            return previous(*error)
        try:
            if error[0] is KeyboardInterrupt:  # It may come from mpiexec, and a traceback would hide the real cause.
                print(f"Rank {wire.rank} of {wire.size} was interrupted.", file=sys.stderr)
            else:
                print(f"Rank {wire.rank} of {wire.size} has failed:", file=sys.stderr)
                previous(*error)
        finally:
            wire.abort(INTERRUPTED if error[0] is KeyboardInterrupt else 1)

    sys.excepthook = report
