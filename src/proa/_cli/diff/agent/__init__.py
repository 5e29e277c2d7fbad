"""What runs inside each side of `proa diff`. It is packed into one file, and needs only Python 3.7 and NumPy."""

from __future__ import annotations

import builtins
import contextlib
import random
import sys
from typing import Any, Iterator

import numpy as np

from .dialects import MindSpore, Paddle
from .eager import Watcher
from .session import Session
from .sites import is_users


def _seed() -> None:
    """What the script draws for itself is then the same on both sides."""
    random.seed(0)
    np.random.seed(0)
    if hasattr(np.random, "default_rng"):
        make = np.random.default_rng
        vars(np.random)["default_rng"] = lambda seed=None: make(0 if seed is None else seed)


@contextlib.contextmanager
def observing(session: Session) -> Iterator[None]:
    """The script runs inside. Its framework is watched from the moment that it is imported."""
    real, watchers, is_attaching = builtins.__import__, {}, [False]

    def importing(name: str, *args: Any, **kwargs: Any) -> Any:
        module = real(name, *args, **kwargs)
        caller = sys._getframe().f_back  # Native code may import with no frame at all.
        if not is_attaching[0] and caller is not None and is_users(caller):
            for dialect in Paddle, MindSpore:
                if name.partition(".")[0] == dialect.name and not _is_importing(dialect.name):
                    is_attaching[0] = True
                    try:
                        if dialect not in watchers:
                            watchers[dialect] = Watcher(session, dialect())
                        watchers[dialect].attach()
                    finally:
                        is_attaching[0] = False
        return module

    _seed()
    builtins.__import__ = importing
    try:
        yield
    except BaseException as error:
        if not isinstance(error, SystemExit) or error.code not in (None, 0):
            session.fail()
            raise
    session.finish()


def _is_importing(name: str) -> bool:
    return bool(getattr(sys.modules[name].__spec__, "_initializing", False))
