"""Lets programs written for PaddlePaddle or MindSpore run on proa unchanged."""

import importlib.util
import os
import sys

__all__ = ["install"]

_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "hook", "site")


def install(release: str | None = None) -> None:
    """Make `import paddle` and `import mindspore` give proa's modules, here and in Python processes started from here.

    Children are reached through PYTHONPATH, so not those that drop it or run with -E, -I or -S. Once `paddle`
    is imported, its `__version__` is the release of Paddle that proa follows; `proa --version` gives proa's own.
    Names that NumPy and `collections` have dropped, such as `np.int` and `collections.Iterable`, work again.
    `release`, such as "paddle==2.4", is what `proa run --as` takes; without it the program's source decides.
    Calling this again does nothing. It is an error if the real Paddle is already imported.
    """
    # Here, because `import proa` passes through this package.
    from proa._engine import release as releases
    from proa.compat.hook import aliases, choice, legacy, sources

    aliases.install()
    legacy.install()
    if release is not None:
        releases.state(release)
    if not (choice.has_looked or releases.CHOSEN in os.environ) and hasattr(sys.modules["__main__"], "__file__"):
        choice.before_start(*sources.of_main())
    inherited = os.environ.get("PYTHONPATH", "")
    others = [entry for entry in inherited.split(os.pathsep) if entry != _STARTUP] if inherited else []
    os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP, *others])


def __getattr__(name: str) -> object:
    """Programs reach this package as `paddle.compat`, which has names of its own."""
    if not name.startswith("_") and not importlib.util.find_spec(f"{__name__}.{name}"):
        module = importlib.import_module(f"{__name__}.paddle._other_spellings")
        if name in module.__all__:
            return getattr(module, name)
    raise AttributeError(f"module 'paddle.compat' has no attribute {name!r}", name=name)
