"""Run by every Python that inherits PYTHONPATH from `proa.compat.install()`, however old, with or without proa."""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]

if sys.version_info >= (3, 11):  # noqa: UP036
    from importlib.machinery import SourceFileLoader

    # By path, because importing proa would slow down children that never use it.
    for _name in ("aliases", "legacy"):
        _hook = type(sys)("_proa_" + _name)
        SourceFileLoader(_hook.__name__, os.path.join(os.path.dirname(_here), _name + ".py")).exec_module(_hook)
        _hook.install()

# Hand over to the sitecustomize that this one hides. If there is none, `site` ignores the ImportError.
_this = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
