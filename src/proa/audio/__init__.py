"""Spectral features of sound, and WAV files."""

from proa._lib.paths import provide
from proa._lib.unsupported import unsupported
from proa.audio import backends, features, functional
from proa.audio.backends import info, load, save

__all__ = ["functional", "features", "backends", "load", "info", "save", "ESC50", "TESS"]

ESC50, TESS = (unsupported(f"paddle.audio.datasets.{name}", "read its files with audio.load.") for name in __all__[-2:])

provide(__name__, {"datasets": __name__})
