"""Which process of how many this is, and how long it waits for the others. Nothing here needs MPI."""

from __future__ import annotations

import math
import os

from proa._engine.ir.settings import SettingError
from proa._lib.communication.launched import place

__all__ = ["TIMEOUT", "place", "timeout"]

TIMEOUT = "PROA_DISTRIBUTED_TIMEOUT"


def timeout() -> float:
    """The seconds that a rank waits for another."""
    text = os.environ.get(TIMEOUT) or "1800"
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise SettingError(f"{TIMEOUT}={text!r} is not valid; give a positive number of seconds.")
    return seconds
