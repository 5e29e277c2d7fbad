"""The text of a program and of the local modules that it imports, and the frameworks' names in it.

Nothing is run or parsed: this comes before every start, and a large project would take seconds to parse.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

_FRAMEWORKS = ("paddle", "proa", "mindspore")
_TEST_RUNNERS = {"pytest", "unittest"}
_MAX_FILES, _MAX_BYTES, _MAX_FOLDERS = 2000, 1 << 19, 300

_PROSE = re.compile(r"""#.*|"{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3}|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'""")
_IMPORT = re.compile(r"(?:^|[;:])[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import\b[ \t]*(\([^)]*\)|[^;\n]*)", re.MULTILINE)
# A few lines that a program can do without, as when it serves two releases.
_OPTIONAL = re.compile(
    r"^([ \t]*)(?:try|except\b.*|if\b.*(?:hasattr|version).*):.*\n(?:\1[ \t].*\n){0,3}(?!\s*^\1[ \t]+\S)", re.MULTILINE
)
_SOMETIMES_STATIC = re.compile(r"^[ \t]*if\b(?!.*__name__).*:\s*\w+\.enable_static\(\)[ \t]*$", re.MULTILINE)


def code_of(text: str) -> str:
    """`text` without its comments and strings."""
    return _PROSE.sub("", text.replace("\r\n", "\n").replace("\\\n", " ")) + "\n"


def _imports(code: str) -> Iterator[tuple[str, str]]:
    """The dotted name of each thing imported, and the name that it gets, if that is not its first part."""
    for module, items in _IMPORT.findall(code):
        for words in filter(None, map(str.split, items.strip("()").split(","))):
            prefix = module + "." * (module[-1] != ".") if module else ""
            yield prefix + words[0], words[-1] if module or len(words) > 1 else ""


def names_in(code: str) -> set[str]:
    """The dotted names that `code` needs of the frameworks, with "paddle" for "proa"."""
    if not any(name in code for name in _FRAMEWORKS):
        return set()
    bound = {}
    for name, alias in _imports(code):
        if (root := name.partition(".")[0]) in _FRAMEWORKS:
            bound[alias or root] = name if alias else root
    needed = _SOMETIMES_STATIC.sub("", _OPTIONAL.sub("", code))
    names = {name for name, _ in _imports(needed) if name.partition(".")[0] in _FRAMEWORKS}
    if bound:
        uses = re.findall(rf"(?<![\w.])({'|'.join(map(re.escape, bound))})(\.[\w.]+)", needed)
        names |= {bound[alias] + rest for alias, rest in uses}
    return {re.sub(r"^proa(\.compat(?=\.fluid))?", "paddle", name) for name in names}


def _files_of(name: str, roots: Iterable[Path]) -> list[Path]:
    """What importing `name` runs, under the first root that has it. Its last part may be no module."""
    parts = name.split(".")
    for root in roots:
        found, folder = [], str(root)
        for part in parts:
            folder = os.path.join(folder, part)
            found += [Path(file) for file in (f"{folder}.py", f"{folder}/__init__.py") if os.path.isfile(file)]
            if not os.path.isdir(folder):
                break
        if found:
            return found
    return []


def _followed(files: Iterable[Path], roots: list[Path], codes: Sequence[str] = ()) -> list[str]:
    """`codes`, and the code of `files` and of all that these import from `roots`."""
    found, queue, asked = list(codes), list(files), set()

    def follow(code: str, folder: Path) -> None:
        for name, _ in _imports(code):
            module = name.lstrip(".")
            if level := len(name) - len(module):
                queue.extend(_files_of(module, [folder, *folder.parents][level - 1 : level]))
            elif name not in asked and name.partition(".")[0] not in _FRAMEWORKS:
                asked.add(name)
                queue.extend(_files_of(name, roots))

    for code in codes:
        follow(code, Path.cwd())
    seen: set[Path] = set()
    for file in queue:
        if file not in seen and len(seen) < _MAX_FILES:
            seen.add(file)
            with contextlib.suppress(OSError), open(file, "rb") as stream:
                found.append(code := code_of(stream.read(_MAX_BYTES).decode("utf-8-sig", "replace")))
                if "sys.path" in code:  # Scripts in a folder of tools put the project's top there.
                    roots += [folder for folder in file.parents[:3] if folder not in roots]
                follow(code, file.parent)
    return found


def _roots(*first: Path) -> list[Path]:
    return list(dict.fromkeys([*first, *map(Path, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))]))


def _tests_in(top: str) -> Iterator[Path]:
    for folder, folders, files in itertools.islice(os.walk(top), _MAX_FOLDERS):
        is_environment = "pyvenv.cfg" in files or "conda-meta" in folders
        folders[:] = [] if is_environment else sorted(name for name in folders if name[0] not in "._")
        yield from (Path(folder, name) for name in sorted(files) if re.fullmatch(r"(\w*test\w*)\.py", name))


def of_program(target: str, arguments: Sequence[str], is_module: bool) -> tuple[list[str], Path]:
    """The code of a script or module, and its folder. One that names no framework is taken to run its arguments."""
    here = Path.cwd()
    if is_module:
        files, roots = _files_of(f"{target}.__main__", _roots(here)), _roots(here)
    else:
        script = Path(os.path.realpath(target))
        script = script / "__main__.py" if os.path.isdir(script) else script
        files, roots = [script] * os.path.isfile(script), _roots(script.parent)  # A pipe can be read only once.
    codes = _followed(files, roots)
    if not any(map(names_in, codes)):
        paths = [argument.partition("::")[0] for argument in arguments]
        files = [Path(path).resolve() for path in paths if path.endswith(".py") and os.path.isfile(path)]
        if not _TEST_RUNNERS.isdisjoint(Path(target).parts[-2:]):
            folders = [path for path in paths if os.path.isdir(path)] or ["."] * (not files)
            files += [file.resolve() for folder in folders for file in _tests_in(folder)]
        codes = _followed(files, _roots(*(file.parent for file in files), here))
    return codes, files[-1].parent if files else here


def of_texts(texts: Iterable[str]) -> tuple[list[str], Path]:
    """`of_program` for the cells of a notebook, which share their imports, or the text of `python -c`."""
    return _followed([], _roots(Path.cwd()), ["".join(map(code_of, texts))]), Path.cwd()


def of_main() -> tuple[list[str], Path]:
    """`of_program` for what this process is running."""
    main = sys.modules["__main__"]
    if file := getattr(main, "__file__", None):
        return of_program(file, sys.argv[1:], False)
    given = sys.orig_argv[-len(sys.argv)]  # what the interpreter has replaced with "-c" or "-m"
    if sys.argv[0] == "-m":
        return of_program(given, sys.argv[1:], True)
    return of_texts([given] if sys.argv[0] == "-c" else getattr(main, "In", ()))
