"""Tells the user's code from the framework's, and names its lines alike on every Python."""

from __future__ import annotations

import ast
import bisect
import functools
import linecache
import os
from types import FrameType
from typing import NamedTuple

_OTHERS = {
    "paddle", "mindspore", "proa", __name__.partition(".")[0], "numpy", "importlib", "runpy", "contextlib", "functools",
    "decorator", "copy", "threading", "_frozen_importlib", "_frozen_importlib_external",
}  # fmt: skip


class Site(NamedTuple):
    key: str  # the module, and the line on which the statement begins
    text: str


NOWHERE = Site("", "")


def is_users(frame: FrameType) -> bool:
    module = frame.f_globals.get("__name__") or "proa"  # Generated code has none.
    is_generated = frame.f_code.co_filename.startswith("<") or frame.f_code.co_filename.endswith(":generated")
    return module.partition(".")[0] not in _OTHERS and not is_generated


@functools.lru_cache(None)
def _statements(path: str) -> list[int]:
    try:
        tree = ast.parse("".join(linecache.getlines(path)))
    except SyntaxError:
        return []
    return sorted({node.lineno for node in ast.walk(tree) if isinstance(node, ast.stmt)})


def site_of(frame: FrameType | None) -> Site:
    """The innermost line of the user's, from `frame` outwards."""
    while frame is not None and not is_users(frame):
        frame = frame.f_back
    if frame is None:
        return NOWHERE
    path, line = frame.f_code.co_filename, frame.f_lineno
    starts = _statements(path)
    place = bisect.bisect_right(starts, line)
    here = os.path.join(os.getcwd(), "")
    shown = path[len(here) :] if path.startswith(here) else path
    return Site(f"{frame.f_globals['__name__']}:{starts[place - 1] if place else line}", f"{shown}:{line}")
