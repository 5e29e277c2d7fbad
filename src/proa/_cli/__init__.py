"""The `proa` command."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import os
import sys
from collections.abc import Sequence

from proa._lib.version import __version__

_DEFAULT_TRACE = "proa-trace.json"


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else list(argv)
    if argv[:1] == ["launch"]:  # which has a parser of its own
        from proa.distributed.launch import main as launch_ranks

        return launch_ranks(argv[1:])

    # With abbreviations, an option meant for the script could be rejected as ambiguous.
    parser = argparse.ArgumentParser(
        prog="proa", description="Run PaddlePaddle and MindSpore programs on proa.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"proa {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    run = commands.add_parser(
        "run",
        help="run a script or a module, with `import paddle` and `import mindspore` giving proa",
        description="Run a program as `python` does, with `paddle` and `mindspore` being proa, in child processes too.",
        usage="proa run [OPTION ...] (SCRIPT | -m MODULE) [ARG ...]",
        allow_abbrev=False,
    )
    about = "the release that the program was written for, such as paddle==2.4 or mindspore==2.0; may be repeated"
    run.add_argument("--as", dest="releases", action="append", default=[], metavar="RELEASE", help=about)
    run.add_argument("--device", help="cpu, gpu, gpu:N or xla:cpu; it holds whatever the program asks for")
    run.add_argument("--profile", action="store_true", help="at the end, show where the time went and write a trace")
    run.add_argument("--trace", metavar="FILE", help=f"profile, and write the trace here (default: {_DEFAULT_TRACE})")
    run.add_argument("--check-numerics", action="store_true", help="stop at the first op that makes a NaN or infinity")
    _add_program(run)
    run.set_defaults(command=_run, parser=run)

    commands.add_parser("launch", help="run a program in several processes that train together")

    check = commands.add_parser(
        "check",
        help="list the names that a project uses and proa lacks, without running it",
        description="List the names and keywords that a project uses and proa lacks. The status is 1 if there are any.",
    )
    check.add_argument("paths", nargs="+", metavar="PATH", help="a Python file, a notebook or a folder")
    check.add_argument("--all", action="store_true", help="list every line of installed packages too")
    check.set_defaults(command=_check)

    diff = commands.add_parser(
        "diff",
        help="compare a script's numbers on proa with those of the original",
        description="Compare the first steps of a script. The status is 1 if they differ, and 2 if a side cannot run.",
        usage="proa diff --against PYTHON|FILE [OPTION ...] (SCRIPT | -m MODULE) [ARG ...]",
        allow_abbrev=False,
    )
    sides = diff.add_mutually_exclusive_group()
    sides.add_argument("--against", metavar="PYTHON|FILE", help="the original's interpreter, or a recording")
    sides.add_argument("--against-options", metavar="OPTIONS", help="proa itself, with these options of `proa run`")
    diff.add_argument("--options", default="", help="options of `proa run` for the second side")
    diff.add_argument("--steps", type=int, metavar="N", help="how many steps of the optimizer (default: 3)")
    diff.add_argument("--record", metavar="FILE", help="only record the first side")
    diff.add_argument("--write-recorder", metavar="FILE", help="write the one file that records where there is no proa")
    diff.add_argument("--json", action="store_true", help="print the verdict as JSON")
    diff.add_argument("--plot", metavar="FILE", help="draw both losses and the error by layer; needs matplotlib")
    _add_program(diff)
    diff.set_defaults(command=_diff, parser=diff)

    info = commands.add_parser("info", help="show the CPU, vector width, threads, devices and kernel cache")
    info.set_defaults(command=_info)

    inspect = commands.add_parser("inspect", help="list the names, dtypes and shapes in a checkpoint or a model")
    inspect.add_argument("source", metavar="FILE")
    convert = commands.add_parser("convert", help="convert between .pdparams, .pdopt, .safetensors and .ckpt")
    convert.add_argument("source", metavar="IN")
    convert.add_argument("target", metavar="OUT", help="its suffix chooses the format")
    convert.add_argument("--key", help="convert only this entry of a nested file, such as model or state/ema")
    for command in inspect, convert:
        command.add_argument("--allow", action="append", default=[], metavar="CLASS", help="trust this dotted name")
        command.set_defaults(command=_files)

    options = parser.parse_args(argv)
    return options.command(options)


def _add_program(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as `python -m` does")
    parser.add_argument("program", nargs=argparse.REMAINDER, metavar="SCRIPT", help="the program and its own arguments")


def _program(options: argparse.Namespace) -> list[str]:
    program: list[str] = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not program:
        options.parser.error("name a script, or a module with -m")
    return program


def _run(options: argparse.Namespace) -> int:
    from proa._cli import launch
    from proa._engine import release
    from proa._engine.core import numerics
    from proa._lib import places
    from proa.compat.hook import choice, sources

    program = _program(options)
    for stated in options.releases:
        try:
            release.state(stated)
        except ValueError as error:
            options.parser.error(f"--as: {error}")
    choice.before_start(*sources.of_program(program[0], program[1:], options.is_module))
    if options.device is not None:
        try:
            places.pin("--device", options.device)
        except (ValueError, ImportError) as error:
            options.parser.error(str(error))
        os.environ[places.VARIABLE] = options.device
    if options.check_numerics:
        os.environ[numerics.FLAG] = "1"  # for child processes
        numerics.switch(True)
    with contextlib.ExitStack() as stack:
        if options.profile or options.trace is not None:
            from proa._cli.profiling import profiled

            stack.enter_context(profiled(_DEFAULT_TRACE if options.trace is None else options.trace))
        return launch.run(program[0], program[1:], is_module=options.is_module)


def _diff(options: argparse.Namespace) -> int:
    from proa._cli.diff import command

    if options.write_recorder:
        command.write_recorder(options.write_recorder)
        return 0
    program = _program(options)
    has_side = options.against or options.against_options is not None or options.record
    for is_wrong, message in [
        (not has_side, "name the other side with --against or --against-options"),
        (options.steps is not None and options.steps < 1, "--steps must be at least 1"),
        (options.record and (options.plot or options.options), "--record compares nothing: drop --plot and --options"),
        (options.plot and not importlib.util.find_spec("matplotlib"), "--plot needs matplotlib"),
    ]:
        if is_wrong:
            options.parser.error(message)
    return command.main(options, ["-m"] * options.is_module + program)


def _check(options: argparse.Namespace) -> int:
    from proa._cli import check

    return check.main(options.paths, options.all)


def _files(options: argparse.Namespace) -> int:
    from proa._cli import files

    try:
        if "target" in options:
            files.convert(options.source, options.target, options.key, options.allow)
        else:
            files.inspect(options.source, options.allow)
    except (OSError, ValueError, TypeError, MemoryError, ImportError) as error:
        print(f"proa: {error}", file=sys.stderr)
        return 1
    return 0


def _info(options: argparse.Namespace) -> int:
    from proa._cli.info import facts

    for name, value in facts().items():
        print(f"{name:<14}{value}")
    return 0
