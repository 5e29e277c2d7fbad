"""`proa check`: the names and keywords that a project uses and proa lacks, found without running it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence

from proa._cli.check import lookup, sources
from proa._cli.check.sources import Place
from proa._cli.check.uses import Reader, Use


def main(paths: Sequence[str]) -> int:
    """Print the report. The status is 1 if something is lacking, and 2 if there was nothing to read."""
    if absent := [path for path in paths if not os.path.exists(path)]:
        print(f"proa check: {absent[0]} does not exist.", file=sys.stderr)
        return 2
    failures: list[tuple[Place, str]] = []
    uses: list[Use] = []
    patched: set[str] = set()
    count = 0
    for file in dict.fromkeys(file for path in paths for file in sources.files_in(path, failures)):
        source, reader = sources.read(file), Reader(lookup.exports)
        failures += source.failures
        try:
            reader.read(source.parts)
        except RecursionError:
            failures.append((Place(file), "it is nested too deeply"))
        count += bool(source.parts)
        uses += reader.uses
        patched |= reader.patched

    if any(use.name.startswith("paddle.fluid") for use in uses):
        lookup.find("paddle.fluid")  # first, because it adds 1.x's names to `paddle`
    problems = sorted({problem for use in uses for problem in _problems(use, patched)})
    for place, cause in failures:
        _say(f"{place}: not read: {cause}")
    for place, _, text in problems:
        _say(f"{place}: {text}")
    if not count:
        print(f"proa check: no Python file or notebook could be read in {', '.join(paths)}.", file=sys.stderr)
        return 2
    names, lacking = {use.name for use in uses}, {what for _, what, _ in problems}
    unread = f" {_counted(len(failures), 'file or cell', 'files or cells')} could not be read." if failures else ""
    verdict = f"{len(lacking)}, in {_counted(len(problems), 'place', 'places')}" if problems else "none"
    scope = f"{_counted(len(names), 'name', 'names')} in {_counted(count, 'file', 'files')}"
    print(f"Found {scope}; proa lacks {verdict}.{unread}")
    return 1 if problems else 0


def _problems(use: Use, patched: set[str]) -> Iterator[tuple[Place, str, str]]:
    """Where, what is lacking, and the words for it."""
    found = lookup.find(use.name, use.is_import)
    if found.name in patched:
        return
    note = " (under try or hasattr, so the program may do without it)" if use.is_guarded else ""
    if found.lack:
        yield use.place, found.name, f"{found.name} {found.lack}{note}"
    elif use.keywords:
        for keyword in lookup.refused(found.value, use.keywords):
            yield use.place, f"{use.name}({keyword})", f"{use.name} does not take the keyword {keyword!r}{note}"


def _counted(count: int, one: str, many: str) -> str:
    return f"{count} {one if count == 1 else many}"


def _say(text: str) -> None:
    """Print, although a file's name may not fit the terminal's encoding."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))
