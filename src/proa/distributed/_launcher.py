"""The command line of `proa launch` and of `python -m paddle.distributed.launch`."""

from __future__ import annotations

import argparse
import os
import signal
import subprocess
import sys
from collections.abc import Sequence

from proa._lib.communication import launched
from proa._lib.communication.job import Job, chosen_gpus
from proa.device.cuda import device_count


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="proa launch", description="Run a program as several data-parallel ranks.", allow_abbrev=False
    )
    add = parser.add_argument
    add("-n", "--ranks", type=int, help="the number of ranks in all")
    add("--nproc_per_node", type=int, metavar="N", help="the number of ranks on each machine")
    add("--devices", "--gpus", "--xpus", "--selected_gpus", metavar="0,1", help="the GPUs, each with one rank")
    add("--hosts", metavar="A,B", help="the machines, which mpiexec reaches through ssh; A:4 has four ranks")
    add("--log_dir", metavar="DIR", help="write each rank's output to DIR/workerlog.RANK, and show only the first's")
    add("--as", dest="releases", action="append", default=[], metavar="NAME==VERSION", help="as for proa run")
    add("--run_mode", choices=["collective"], help=argparse.SUPPRESS)
    add("--nnodes", choices=["1"], help=argparse.SUPPRESS)
    add("--job_id", "--log_level", "--start_port", help=argparse.SUPPRESS)
    add("-m", dest="is_module", action="store_true", help="the program is a module")
    add("program", nargs=argparse.REMAINDER, help="the script and its arguments")
    return parser


def main(argv: Sequence[str]) -> int:
    """Run the job to its end, and return its exit status."""
    parser = _parser()
    options = parser.parse_args(argv)
    program = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not program:
        parser.error("name a script, or a module with -m")
    each = options.nproc_per_node
    try:
        gpus = chosen_gpus("--gpus", options.devices, each or (None if options.hosts else options.ranks))
    except ValueError as error:
        parser.error(str(error))
    if each is None:
        each = len(gpus) or device_count() or 1
    hosts = [host if ":" in host else f"{host}:{each}" for host in options.hosts.split(",")] if options.hosts else []
    if not all(host.rpartition(":")[2].isdecimal() and host[0] not in ":-" for host in hosts):
        parser.error(f"--hosts takes names such as a,b or a:4,b:2, got {options.hosts!r}")
    slots = sum(int(host.rpartition(":")[2]) for host in hosts) if hosts else each
    count = slots if options.ranks is None else options.ranks
    if count < 1:
        parser.error(f"the number of ranks must be positive, got {count}")
    run = [*(f"--as={release}" for release in options.releases), *["-m"] * options.is_module, *program]
    if count == 1 and not hosts and not options.log_dir:
        os.environ.update({launched.GPUS: ",".join(map(str, gpus))} if gpus else {})
        command = [sys.executable, "-m", "proa", "run", *run]
        if sys.platform == "win32":  # where `execv` returns to the shell at once, and splits arguments at spaces
            signal.signal(signal.SIGINT, lambda *_: None)  # The console sends it to the program too.
            return subprocess.call(command)
        os.execv(sys.executable, command)
    try:
        job = Job(count, [options.log_dir or "-", *run], gpus, ",".join(hosts) or None)
    except (ImportError, OSError, NotImplementedError) as error:
        print(f"proa launch: {error}", file=sys.stderr)
        return 1
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda number, _: job.signal(number))
    if status := job.wait():
        print(f"proa launch: {job.failure}.", file=sys.stderr)
    return status or 0
