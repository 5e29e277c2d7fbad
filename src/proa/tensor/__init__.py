"""Functions on tensors. Each is also a name in `proa`, and those that start with a tensor are its methods."""
# ruff: noqa: F403

import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from proa._engine.core.methods import attach
from proa._engine.core.tensor import Tensor
from proa._lib.paths import provide
from proa.tensor import (
    _arranging,
    _binary,
    _bits,
    _complex,
    _creation,
    _elementwise,
    _factorizations,
    _inplace,
    _joining,
    _lookup,
    _norms,
    _patterns,
    _products,
    _protocol,
    _random,
    _reductions,
    _scattering,
    _shapes,
    _sorting,
    _special,
    _statistics,
    _storage,
    _strided,
    _synonyms,
    _types,
)
from proa.tensor._arranging import *
from proa.tensor._arrays import *
from proa.tensor._binary import *
from proa.tensor._bits import *
from proa.tensor._complex import *
from proa.tensor._creation import *
from proa.tensor._elementwise import *
from proa.tensor._factorizations import *
from proa.tensor._inplace import *
from proa.tensor._joining import *
from proa.tensor._lookup import *
from proa.tensor._norms import *
from proa.tensor._patterns import *
from proa.tensor._products import *
from proa.tensor._protocol import *
from proa.tensor._random import *
from proa.tensor._reductions import *
from proa.tensor._scattering import *
from proa.tensor._shapes import *
from proa.tensor._sorting import *
from proa.tensor._special import *
from proa.tensor._statistics import *
from proa.tensor._strided import *
from proa.tensor._synonyms import *
from proa.tensor._types import *

_WITH_METHODS = (
    _binary, _complex, _elementwise, _factorizations, _inplace, _joining, _lookup, _norms, _products, _reductions,
    _shapes, _sorting, _special, _arranging, _bits, _scattering, _statistics, _strided,
)  # fmt: skip
_NOT_METHODS = {
    "assign", "broadcast_shape", "broadcast_shapes", "cartesian_prod", "cat", "column_stack", "complex64", "complex128",
    "dstack", "einsum", "hstack", "row_stack", "shape", "vstack",
}  # fmt: skip
_MORE_METHODS = [
    "bernoulli", "cast", "clone", "is_complex", "is_floating_point", "is_integer", "is_tensor", "multinomial", "tril",
    "triu", "top_p_sampling", *_synonyms.METHODS,
]  # fmt: skip

_names = globals()
_variants = {f"{n}_": _inplace.variant(n, _names[n]) for n in _inplace.KEEP_SHAPE + _inplace.CHANGE_SPEC}
_names.update(_variants)
_methods = [*(name for module in _WITH_METHODS for name in module.__all__), *_variants]

if not TYPE_CHECKING:  # which would take a computed list for an empty one
    __all__ = [*_methods, *_creation.__all__, *_protocol.__all__, *_random.__all__, *_types.__all__]
    __all__ += [*_patterns.__all__, *_synonyms.__all__]

attach({name: _names[name] for name in _methods + _MORE_METHODS if name not in _NOT_METHODS})
attach({**vars(_protocol.Members), **_storage.MEMBERS, "repeat": _joining.tile})

repeat = _joining.tile
provide(
    __name__,
    {
        "array attribute creation einsum logic manipulation math ops random search stat to_string": __name__,
        "linalg": f"{__name__} proa.linalg",
    },
)


def __getattr__(name: str) -> Any:
    """`paddle.tensor` also has the names of `linalg`."""
    if not name.startswith("_"):
        from proa import linalg  # which is built on this package

        if name in linalg.__all__:
            return getattr(linalg, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}", name=name)


class _CallableModule(ModuleType):
    """In Paddle 3, `paddle.tensor` is both this package and a function that makes a tensor."""

    def __call__(self, data: Any, dtype: Any = None, device: Any = None, requires_grad: bool = False) -> Tensor:
        return _creation.to_tensor(data, dtype, device, not requires_grad)


sys.modules[__name__].__class__ = _CallableModule
