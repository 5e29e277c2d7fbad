"""The ways round the floors that import-linter cannot see."""

import ast
import re
from pathlib import Path

import pytest

import proa

ROOT = Path(proa.__file__).parent
SOURCES = {path.relative_to(ROOT).with_suffix("").parts: path.read_text("utf-8") for path in ROOT.rglob("*.py")}
FLOORS = {"_engine": 0, "_lib": 1, "compat": 3, "_cli": 4}


def package(parts):
    return parts[:2] if parts[0] == "compat" else parts[:1]


def private_names(own, source):
    """What the module `own` takes from the private parts of another public package or dialect."""
    tree, imported, taken = ast.parse(source), {}, []
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and (node.module or "").split(".")[0] == "proa":
            imported |= {name.asname or name.name: (*node.module.split(".")[1:], name.name) for name in node.names}
    taken += imported.values()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            parts = imported.get(node.value.id)
            if parts in SOURCES or (parts and (*parts, "__init__") in SOURCES):
                taken.append((*parts, node.attr))
    foreign = [parts for parts in taken if package(parts) != package(own) and not parts[0].startswith("_")]
    return [".".join(parts) for parts in foreign if any(re.match(r"_[^_C]", part) for part in parts[1:])]


@pytest.mark.parametrize(
    "source", ["from proa.nn._conv import Conv2D", "from proa.nn import _conv", "from proa import nn\nnn._conv.Conv2D"]
)
def test_a_private_name_is_seen(source):
    assert private_names(("vision", "ops"), source) and not private_names(("nn", "utils"), source)


def test_no_private_name_crosses_packages():
    assert {own: names for own, source in SOURCES.items() if (names := private_names(own, source))} == {}


def test_no_string_names_a_module_of_a_higher_floor():
    upward = {
        (".".join(own), name)
        for own, source in SOURCES.items()
        for name in re.findall(r'"proa\.(\w+)', source)
        if own != ("__init__",) and (name, "__init__") in SOURCES and FLOORS.get(name, 2) > FLOORS.get(own[0], 2)
    }
    # A docstring's example, names inside stored files, and the command that starts a rank.
    assert {own for own, _ in upward} == {"_lib.paths", "_lib.files.unpickling", "_lib.communication.job"}


def test_frames_are_read_only_to_name_a_line_or_to_export_control_flow():
    readers = [own[-1] for own, source in SOURCES.items() for _ in re.findall(r"_getframe\(|currentframe\(", source)]
    assert sorted(readers) == ["__init__", "aliases", "eager", "numerics", "statements", "value", "value"]
