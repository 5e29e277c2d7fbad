"""Starts the two sides in turn, and gives the verdict."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from proa._cli.diff import report
from proa._cli.diff.agent.recording import Reader

_USUAL_STEPS, _LINES_OF_ERROR = 3, 15
_PACKAGE = "proa_recorder"


class _CannotRun(Exception):
    pass


def write_recorder(path: str | Path) -> None:
    """The agent as one file that any Python runs."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__main__.py", f"from {_PACKAGE}.__main__ import main\n\nmain()\n")
        for source in sorted(Path(__file__).with_name("agent").glob("*.py")):
            archive.write(source, f"{_PACKAGE}/{source.name}")


def _run(side: str, command: list[str], scratch: Path) -> str:
    """Gives its error, if it has one. Whatever it has started ends with it."""
    log = scratch / "log"
    with log.open("wb") as output:
        variables = os.environ | {"TMPDIR": tempfile.mkdtemp(dir=scratch), "PYTHONHASHSEED": "0"}
        if folder := os.path.dirname(command[0]):  # The script's own `python` is then this side's.
            variables["PATH"] = os.pathsep.join([folder, variables.get("PATH", "")])
        variables["PROA_RECORDER"] = "interpreted"  # Compiled twins would take the place of what is watched.
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=variables, start_new_session=True
            )
        except OSError as error:
            return f"{side} could not start: {error}"
        try:
            status = process.wait()
        finally:
            process.kill()
            if sys.platform != "win32":
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
    lines = log.read_text(errors="replace").splitlines()[-_LINES_OF_ERROR:]
    return "\n".join([f"{side} ended with status {status}:", *(f"  {line}" for line in lines)]) if status else ""


def _on_proa(task: dict[str, Any], options: str, program: list[str]) -> list[str]:
    return [sys.executable, "-m", "proa._cli.diff.side", json.dumps(task), *shlex.split(options), *program]


def _recording(options: argparse.Namespace, program: list[str], scratch: Path) -> str:
    against, steps = options.against, options.steps or _USUAL_STEPS
    if against is not None and (zipfile.is_zipfile(against) or not shutil.which(against)):
        if options.steps or options.record:
            raise _CannotRun(f"{against} is a recording, or no program at all, so --steps and --record do not apply.")
        return os.path.abspath(against)
    path = os.path.abspath(options.record or scratch / "recording")
    if against is None:
        command = _on_proa({"recording": path, "steps": steps}, options.against_options or "", program)
    else:
        write_recorder(recorder := scratch / "recorder.pyz")
        command = [against, str(recorder), "--record", path, "--steps", str(steps), *program]
    if error := _run("The original" if against else "The first run on proa", command, scratch):
        raise _CannotRun(error)
    return path


def _verdict(options: argparse.Namespace, program: list[str], scratch: Path) -> dict[str, Any] | None:
    recording, path = _recording(options, program, scratch), scratch / "verdict"
    try:
        Reader(recording)
    except (OSError, ValueError) as error:
        raise _CannotRun(str(error)) from None
    if options.record:
        return None
    failure = _run("proa", _on_proa({"recording": recording, "verdict": str(path)}, options.options, program), scratch)
    verdict: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {}
    if not verdict.get("difference") and (failure or "outputs" not in verdict.get("compared", ())):
        raise _CannotRun(failure or "Nothing was compared: the script ran no layer, call or program on both sides.")
    return report.completed(verdict)


def main(options: argparse.Namespace, program: list[str]) -> int:
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # so that the sides end too
    try:
        with tempfile.TemporaryDirectory(prefix="proa-diff-", ignore_cleanup_errors=True) as scratch:
            verdict = _verdict(options, program, Path(scratch))
    except _CannotRun as error:
        print(
            json.dumps({"status": 2, "error": str(error)}) if options.json else error,
            file=sys.stdout if options.json else sys.stderr,
        )
        return 2
    if verdict is None:
        print(json.dumps({"status": 0, "recording": options.record}) if options.json else f"Wrote {options.record}.")
        return 0
    print(json.dumps(verdict, indent=1) if options.json else report.text(verdict))
    if options.plot:
        report.draw(verdict, options.plot)
    return int(verdict["status"])
