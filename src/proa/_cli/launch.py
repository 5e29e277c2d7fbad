"""Runs the user's program in this process, the way the interpreter itself would."""

from __future__ import annotations

import builtins
import os
import pkgutil
import runpy
import sys
from importlib.machinery import BuiltinImporter, SourceFileLoader, SourcelessFileLoader
from types import ModuleType, TracebackType

from proa import compat
from proa._engine.core.ending import run_pending_checks

# What the interpreter calls for -m, folders and archives. `runpy.run_module` would take `__main__` away
# again before threads and exit handlers have finished with it.
_run_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]

# The interpreter goes on using the launcher's globals without owning them, and crashes if they are freed.
_launcher = sys.modules["__main__"]


def run(target: str, arguments: list[str], *, is_module: bool) -> int:
    """Run the program. Its exceptions pass on to the interpreter, which gives them the usual exit status."""
    compat.install()
    if not sys.flags.safe_path:
        del sys.path[0]  # the launcher's folder
    sys.argv = ["-m" if is_module else target, *arguments]
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __loader__=BuiltinImporter)
    if sys.version_info < (3, 14):
        main.__annotations__ = {}
    try:
        try:
            if is_module:
                _search_first(os.getcwd())
                _run_as_main(target)
            else:
                _run_path(_absolute(target), main)
        except SystemExit as exit_:
            if exit_.code not in (None, 0):
                raise
        run_pending_checks()  # here, so that the error takes the way of any other
    except BaseException as error:
        _hide_launcher(error)
        raise
    return 0


def _absolute(target: str) -> str:
    """As the interpreter does it, which tidies a path on Windows alone."""
    if sys.platform == "win32" or target == ".":
        return os.path.abspath(target)
    return os.path.join(os.getcwd(), target)


def _search_first(folder: str) -> None:
    if not sys.flags.safe_path:
        sys.path.insert(0, folder)


def _run_path(path: str, main: ModuleType) -> None:
    if pkgutil.get_importer(path) is not None:  # a folder or a zip file
        sys.path.insert(0, path)
        _run_as_main("__main__", alter_argv=False)
        return
    loader = (SourcelessFileLoader if path.endswith(".pyc") else SourceFileLoader)("__main__", path)
    try:
        source = loader.get_data(path)
    except OSError as error:
        print(f"proa run: can't open file {path!r}: [Errno {error.errno}] {error.strerror}", file=sys.stderr)
        raise SystemExit(2) from None
    _search_first(os.path.dirname(os.path.realpath(path)))
    vars(main).update(__file__=path, __cached__=None, __loader__=loader)
    code = loader.get_code("__main__") if path.endswith(".pyc") else compile(source, path, "exec", dont_inherit=True)
    assert code is not None
    exec(code, vars(main))


def _hide_launcher(error: BaseException) -> None:
    """Have the interpreter report `error` through the program's own hook, from the program's first frame."""
    hook, start = sys.excepthook, error.__traceback__
    while start is not None and start.tb_frame.f_globals is globals():
        start = start.tb_next

    def report(kind: type[BaseException], value: BaseException, traceback: TracebackType | None) -> None:
        sys.excepthook = hook
        if value is error:
            traceback = sys.last_traceback = value.__traceback__ = start
        hook(kind, value, traceback)

    if not isinstance(error, SystemExit):
        sys.excepthook = report
