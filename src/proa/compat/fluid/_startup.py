"""What importing `paddle.fluid` changes in the process, and how to change it back."""

from __future__ import annotations

from proa import _release
from proa._core import primitive
from proa.device import _mode
from proa.static import _fluid
from proa.utils import unique_name

RELEASE = (1, 8, 5)


def is_fluid_program() -> bool:
    """False for a program of Paddle 2, which may import `paddle.fluid` for one helper."""
    if _fluid.is_borrowing:
        return False
    if _release.is_stated("paddle"):
        return _release.of("paddle") < (2, 0, 0)
    return not (primitive._ops or unique_name.generator._counters or _mode.leave_static)


def enter() -> None:
    """Follow Paddle 1.8, in static mode."""
    from proa.static._mode import enable_static

    _release.assume("paddle", RELEASE)
    enable_static()
    _fluid.chose_the_mode = not _release.is_stated("paddle")


def leave() -> None:
    """Undo `enter`."""
    _release.assume("paddle", _release._NEWEST["paddle"])
    _mode.disable_static()
