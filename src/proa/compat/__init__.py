"""Lets programs written for PaddlePaddle or MindSpore run on proa unchanged."""

import os

from proa.compat import _aliases, _legacy

__all__ = ["install"]

_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_startup")


def install() -> None:
    """Make `import paddle` and `import mindspore` give proa's modules, here and in Python processes started from here.

    Children are reached through PYTHONPATH, so not those that drop it or run with -E, -I or -S. Once `paddle`
    is imported, its `__version__` is the release of Paddle that proa follows; `proa --version` gives proa's own.
    Names that NumPy and `collections` have dropped, such as `np.int` and `collections.Iterable`, work again.
    Calling this again does nothing. It is an error if the real Paddle is already imported.
    """
    _aliases.install()
    _legacy.install()
    inherited = os.environ.get("PYTHONPATH", "")
    others = [entry for entry in inherited.split(os.pathsep) if entry != _STARTUP] if inherited else []
    os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP, *others])
