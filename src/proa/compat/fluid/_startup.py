"""The release and the mode that a program starts with, once `paddle.fluid` is imported."""

from __future__ import annotations

import sys
from typing import Any

from proa import enable_static
from proa._engine import release
from proa._lib.mode import disable_static
from proa._lib.programs import hooks
from proa.compat.fluid._old_numpy import restore_conversions
from proa.compat.hook import choice, sources


def start() -> None:
    """Choose a release if there is none yet. Paddle 1.x starts in static mode."""
    if hooks.is_borrowing:
        return
    if not release.is_known("paddle"):
        choice.on_importing_fluid(sources.of_main()[0])
        if shell := getattr(sys.modules["__main__"], "get_ipython", None):
            shell().events.register("pre_run_cell", _before_cell)
    if release.of("paddle") < (2, 5):
        restore_conversions()
    if release.of("paddle") < (2,):
        enable_static()
        hooks.chose_the_mode = not release.is_stated("paddle")


def _before_cell(cell: Any) -> None:
    """A notebook's source grows, and its first cell seldom tells more than that it imports `paddle.fluid`."""
    if release.is_stated("paddle"):
        return
    choice.on_importing_fluid(sources.of_texts([*sys.modules["__main__"].In, cell.raw_cell])[0])
    if release.of("paddle") >= (2,) and hooks.chose_the_mode:
        disable_static()
