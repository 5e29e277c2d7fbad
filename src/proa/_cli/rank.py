"""What mpiexec starts: it joins the job and then runs the user's program, or with no arguments a spawned function."""

from __future__ import annotations

import contextlib
import multiprocessing.spawn
import os
import pickle
import subprocess
import sys
from pathlib import Path

from proa import _cli
from proa._lib.communication import job, ranks, shared_memory
from proa._lib.communication import wire as _wire


def _run_spawned(folder: Path) -> None:
    with open(folder / "payload", "rb") as payload:
        os.environ["PROA_SPAWN_IMPORTING"] = "1"
        multiprocessing.spawn.prepare(pickle.load(payload))
        function, args = pickle.load(payload)
        del os.environ["PROA_SPAWN_IMPORTING"]
    function(*args)


def main(arguments: list[str]) -> None:
    """`arguments` are a folder for logs or "-", and then those of `proa run`."""
    job.end_with_parent()
    rank, folder = ranks.place().rank, os.environ.pop(job.FOLDER, None)
    if folder is not None:
        with contextlib.suppress(OSError):
            os.setpgid(0, 0)  # so that the launcher can end this rank's children too
        Path(folder, f"{rank}.pid").write_text(str(os.getpid()))
        _wire.on_end = lambda status: Path(folder, f"{rank}.status").write_text(str(status))
    if arguments and arguments[0] != "-":
        os.makedirs(arguments[0], exist_ok=True)
        log = os.path.join(arguments[0], f"workerlog.{rank}")
        for stream in 1, 2:  # Errors, and the first rank's output, are shown as well.
            shown = stream if stream == 2 or rank == 0 else subprocess.DEVNULL
            tee = subprocess.Popen(["tee", "-a", log], stdin=subprocess.PIPE, stdout=shown, start_new_session=True)
            os.dup2(tee.stdin.fileno(), stream)  # type: ignore[union-attr]
    # Whole lines, so that those of two ranks do not mix.
    sys.stdout.reconfigure(line_buffering=True, write_through=False)  # type: ignore[union-attr]
    try:
        wire = _wire.connect()
    except OSError as error:
        print(f"Rank {rank} cannot start: {error}", file=sys.stderr)
        _wire.on_end(1)
        raise SystemExit(1) from None
    if folder is not None:
        Path(folder, f"{rank}.segments").write_text("\n".join(shared_memory.segments()))
    try:
        if not arguments:
            return _run_spawned(Path(str(folder)))
        sys.exit(_cli.main(["run", *arguments[1:]]))
    except SystemExit as exit_:
        if exit_.code in (None, 0) or os.getpid() != wire.pid:
            raise
        print(f"Rank {rank} of {wire.size} has exited: {exit_.code}", file=sys.stderr)
        wire.abort(exit_.code if isinstance(exit_.code, int) else 1)


if __name__ == "__main__":
    main(sys.argv[1:])
