"""Restores the names that NumPy, Pillow, PyYAML and `collections` had when the programs were written.

Child processes run this file as they start, so it imports nothing of proa, and a library only once they do.
"""

import collections.abc
import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

TYPE_CHECKING = False  # `typing` takes longer to import than Python takes to start.
if TYPE_CHECKING:
    from typing import Any

_RENAMED = {
    "Inf": "inf", "Infinity": "inf", "infty": "inf", "PINF": "inf", "NaN": "nan", "NAN": "nan",
    "float_": "float64", "complex_": "complex128", "cfloat": "complex128", "longfloat": "longdouble", "bool8": "bool_",
    "int0": "intp", "uint0": "uintp", "string_": "bytes_", "unicode_": "str_", "mat": "asmatrix",
    "product": "prod", "cumproduct": "cumprod", "alltrue": "all", "sometrue": "any", "round_": "round",
    "trapz": "trapezoid", "row_stack": "vstack",
}  # fmt: skip
_WARNINGS = ("AxisError", "ComplexWarning", "RankWarning", "VisibleDeprecationWarning")


def _former_numpy(np: "Any") -> "dict[str, Any]":
    def asscalar(a: "Any") -> "Any":
        return a.item()

    def asfarray(a: "Any", dtype: "Any" = float) -> "Any":
        return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else float)

    def in1d(ar1: "Any", ar2: "Any", assume_unique: bool = False, invert: bool = False) -> "Any":
        return np.isin(ar1, ar2, assume_unique, invert).ravel()

    kinds = int, float, bool, complex, object, str, asscalar, asfarray, in1d
    names: dict[str, Any] = {kind.__name__: kind for kind in kinds}
    names |= {"long": int, "unicode": str, "NINF": -np.inf, "PZERO": 0.0, "NZERO": -0.0}
    names |= {"math": importlib.import_module("math")}
    names |= {old: vars(np)[new] for old, new in _RENAMED.items() if new in vars(np)}
    errors = vars(importlib.import_module("numpy.exceptions")) if "exceptions" in vars(np) else {}
    return names | {name: errors[name] for name in _WARNINGS if name in errors}


def _fall_back(module: ModuleType, names: "dict[str, Any]") -> None:
    """Answer for `names` where the module itself has none, without showing them to `dir` or `import *`."""
    own = vars(module).get("__getattr__")

    def find(name: str) -> "Any":
        if name in names:
            return names[name]
        if own is None:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}", name=name, obj=module)
        return own(name)

    vars(module)["__getattr__"] = find


def _restore_numpy(np: "Any") -> None:
    if "ndarray" not in vars(np):  # a module of the user's
        return
    _fall_back(np, _former_numpy(np))
    from_text = np.fromstring

    def fromstring(string: "Any", dtype: "Any" = float, count: int = -1, sep: str = "", **more: "Any") -> "Any":
        """With no `sep`, a copy of raw bytes, which is how old programs read images."""
        if sep:
            return from_text(string, dtype, count, sep=sep, **more)
        return np.frombuffer(string.encode() if isinstance(string, str) else string, dtype, count, **more).copy()

    np.fromstring = fromstring


def _restore_pillow(image: "Any") -> None:
    renamed = {"ANTIALIAS": "LANCZOS", "LINEAR": "BILINEAR", "CUBIC": "BICUBIC"}
    _fall_back(image, {old: vars(image)[new] for old, new in renamed.items() if new in vars(image)})


def _restore_yaml(yaml: "Any") -> None:
    """`load` without a loader, as in PyYAML 5. Its `FullLoader` calls nothing that a file names."""
    load = vars(yaml).get("load")
    if "FullLoader" in vars(yaml) and getattr(load, "__defaults__", ()) is None:
        yaml.load.__defaults__ = yaml.load_all.__defaults__ = (yaml.FullLoader,)


_RESTORERS = {"numpy": _restore_numpy, "PIL.Image": _restore_pillow, "yaml": _restore_yaml}


class _Loader:
    """A library's own loader, with one more step."""

    def __init__(self, real: "Any") -> None:
        self.real = real

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.real, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self.real
        self.real.exec_module(module)
        _RESTORERS[module.__name__](module)


class LibraryFinder:
    restores_numpy = True  # This file may be run twice, so the class is no proof of identity.

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> ModuleSpec | None:
        if name not in _RESTORERS:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if (spec := finder.find_spec(name, path, target)) is not None:
                spec.loader = spec.loader and _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


def install() -> None:
    if any(hasattr(finder, "restores_numpy") for finder in sys.meta_path):
        return
    sys.meta_path.insert(0, LibraryFinder())
    _fall_back(collections, {name: getattr(collections.abc, name) for name in collections.abc.__all__})
    for name, restore in _RESTORERS.items():
        if name in sys.modules:
            restore(sys.modules[name])
