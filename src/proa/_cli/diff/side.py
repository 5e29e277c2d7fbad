"""One side of a comparison on proa: `python -m` this, with a JSON task and then the arguments of `proa run`."""

from __future__ import annotations

import json
import sys
import tempfile

from proa import _cli
from proa._cli.diff.agent import observing
from proa._cli.diff.agent.overlay import Overlay
from proa._cli.diff.agent.session import Judge, Recorder


def main(task: dict[str, str], arguments: list[str]) -> None:
    overlay = Overlay(tempfile.mkdtemp())
    if "verdict" in task:
        session: Judge | Recorder = Judge(task["recording"], task["verdict"], overlay)
    else:
        session = Recorder(task["recording"], int(task["steps"]), overlay)
    with observing(session):
        _cli.main(["run", *arguments])


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), sys.argv[2:])
