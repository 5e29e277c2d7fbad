"""Records a script on the framework of this interpreter."""

from __future__ import annotations

import argparse
import os
import runpy
import sys
import tempfile

from . import observing
from .overlay import Overlay
from .session import Recorder


def main() -> None:
    parser = argparse.ArgumentParser(description="Record the first steps of a script for `proa diff --against FILE`.")
    parser.add_argument("--record", required=True, metavar="FILE")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module")
    parser.add_argument("program", nargs=argparse.REMAINDER, metavar="SCRIPT")
    options = parser.parse_args()
    if not options.program or options.steps < 1:
        parser.error("name a script, and at least one step")
    sys.argv[:] = options.program
    sys.path[0] = os.getcwd() if options.is_module else os.path.dirname(os.path.realpath(sys.argv[0]))
    session = Recorder(options.record, options.steps, Overlay(tempfile.mkdtemp(prefix="proa-diff-")))
    with observing(session):
        if options.is_module:
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(sys.argv[0], run_name="__main__")
