"""`proa check`: what a project uses and proa lacks, found without running it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from types import MethodType
from typing import NamedTuple

from proa._cli.check import constants, lookup
from proa._cli.check.following import Module, Project
from proa._cli.check.sources import Place
from proa._cli.check.uses import Use

_IMPORT, _CALL, _INSTALLED = range(3)
_HEADINGS = "Stops an import:", "Stops the program if the line runs:", "In installed packages, if the line runs:"
_SHOWN = 10  # names of each installed package
_UNSEEN = (
    "Not seen: names that are built from text or come through another module, members of objects whose class is not "
    "plain from the file, arguments that are computed, and what installed packages import inside functions."
)


class _Problem(NamedTuple):
    section: int
    place: Place
    what: str
    text: str
    package: str | None


def main(paths: Sequence[str], shows_all: bool = False) -> int:
    """Print the report. The status is 1 if something is lacking, and 2 if there was nothing to read."""
    if absent := [path for path in paths if not os.path.exists(path)]:
        print(f"proa check: {absent[0]} does not exist.", file=sys.stderr)
        return 2
    project = Project(paths)
    modules = list(project.modules.values())
    names = {use.name for module in modules for use in module.reader.uses}
    if any(name.startswith("paddle.fluid") for name in names):
        lookup.find("paddle.fluid")  # It adds 1.x's names to `paddle`.
        lookup.find.cache_clear()
    patched = {name for module in modules for name in module.reader.patched}
    defined = {name for module in modules for name in module.reader.defines}
    # In static mode some defaults mean other things: an optimizer needs no parameters.
    is_static = any(name.startswith(("paddle.enable_static", "paddle.static.", "paddle.fluid")) for name in names)
    problems = sorted({each for module in modules for each in _problems(module, patched, defined, is_static)})
    for place, cause in project.failures:
        _say(f"{place}: not read: {cause}")
    if not project.count:
        print(f"proa check: no Python file or notebook could be read in {', '.join(paths)}.", file=sys.stderr)
        return 2
    _list(problems, shows_all)
    own = [problem for problem in problems if problem.section != _INSTALLED]
    verdict = f"{len({each.what for each in own})}, in {_counted(len(own), 'place', 'places')}" if own else "none"
    if others := {problem.what for problem in problems if problem.section == _INSTALLED}:
        verdict += f", and {len(others)} that installed packages may not reach"
    failures = len(project.failures)
    unread = f" {_counted(failures, 'file or cell', 'files or cells')} could not be read." if failures else ""
    scope = f"{_counted(len(names), 'name', 'names')} in {_counted(project.count, 'file', 'files')}"
    print(f"{_UNSEEN}\nFound {scope}; proa lacks {verdict}.{unread}")
    return 1 if own else 0


def _list(problems: Sequence[_Problem], shows_all: bool) -> None:
    for section, heading in enumerate(_HEADINGS):
        rows = [problem for problem in problems if problem.section == section]
        if rows:
            print(heading)
        if section != _INSTALLED or shows_all:
            for problem in rows:
                _say(f"{problem.place}: {problem.text}")
            continue
        for package in dict.fromkeys(problem.package for problem in rows):
            whats = list(dict.fromkeys(problem.what for problem in rows if problem.package == package))
            more = f", and {len(whats) - _SHOWN} more" if len(whats) > _SHOWN else ""
            _say(f"{package}: {', '.join(whats[:_SHOWN])}{more}. --all lists the lines.")


def _problems(module: Module, patched: set[str], defined: set[str], is_static: bool) -> Iterator[_Problem]:
    for use in module.reader.uses:
        found = lookup.find(use.name, use.is_import)
        if found.name in patched or ("()" in use.name and found.name.rpartition(".")[2] in defined):
            continue
        if found.value is None and any(not lookup.find(name).lack for name in use.fallbacks):
            continue
        note = " (under try or hasattr, so the program may do without it)" if use.is_guarded else ""
        # A name that is not built can be imported and subclassed.
        is_fatal = use.call is not None or found.value is None or found.value is constants.UNKNOWN
        is_early = use.is_at_import and module.is_needed and is_fatal
        section = _IMPORT if is_early else _CALL if module.package is None else _INSTALLED
        if is_fatal or section == _CALL:
            for what, text in (
                [(found.name, f"{found.name} {found.lack}")] if found.lack else _refusals(use, found, is_static)
            ):
                what, text = what.replace("().", "."), text.replace("().", ".")
                yield _Problem(section, use.place, what, text + note, module.package)


def _refusals(use: Use, found: lookup.Found, is_static: bool) -> Iterator[tuple[str, str]]:
    """What is refused of a call's arguments, and the words for it."""
    function, name = found.value, use.name
    if use.call is None or not callable(function):
        return
    args, keywords, is_whole = use.call
    for keyword in lookup.refused(function, keywords):
        yield f"{name}({keyword})", f"{name} does not take the keyword {keyword!r}"
    if (most := lookup.most_positional(function)) is not None and len(args) > most:
        yield f"{name}(...)", f"{name} takes {_counted(most, 'argument', 'arguments')} by position, not {len(args)}"
    if isinstance(function, MethodType):
        function, args = function.__func__, (constants.UNKNOWN, *args)
    if reason := constants.refusal(function, args, keywords, are_all=is_whole and not is_static):
        yield f"{name}(...)", f"{name} refuses these arguments: {reason}"


def _counted(count: int, one: str, many: str) -> str:
    return f"{count} {one if count == 1 else many}"


def _say(text: str) -> None:
    """Print, although a file's name may not fit the terminal's encoding."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))
