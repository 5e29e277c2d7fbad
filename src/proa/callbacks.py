"""Objects that `Model.fit`, `evaluate` and `predict` tell about their progress."""

from proa.hapi import callbacks as _callbacks
from proa.hapi.callbacks import *  # noqa: F403

__all__ = _callbacks.__all__
