"""The release and the mode that a program starts with, once `paddle.fluid` is imported."""

from __future__ import annotations

import sys
from typing import Any

from proa import _release
from proa.compat import _choice, _sources
from proa.device._mode import disable_static
from proa.static import _fluid
from proa.static._mode import enable_static


def start() -> None:
    """Choose a release if there is none yet. Paddle 1.x starts in static mode."""
    if _fluid.is_borrowing:
        return
    if not _release.is_known("paddle"):
        _choice.on_importing_fluid(_sources.of_main()[0])
        if shell := getattr(sys.modules["__main__"], "get_ipython", None):
            shell().events.register("pre_run_cell", _before_cell)
    if _release.of("paddle") < (2,):
        enable_static()
        _fluid.chose_the_mode = not _release.is_stated("paddle")


def _before_cell(cell: Any) -> None:
    """A notebook's source grows, and its first cell seldom tells more than that it imports `paddle.fluid`."""
    if _release.is_stated("paddle"):
        return
    _choice.on_importing_fluid(_sources.of_texts([*sys.modules["__main__"].In, cell.raw_cell])[0])
    if _release.of("paddle") >= (2,) and _fluid.chose_the_mode:
        disable_static()
