"""Which ops take complex numbers, and how. Any op that is not listed here refuses them.

The rule applies when an op is specialised, so recording pays nothing for it. An op on complex values gets another
primitive, which no kernel knows and which therefore runs in NumPy.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from proa._engine.core.autograd.engine import shares_of
from proa._engine.core.primitive import REGISTRY, Composite, Primitive
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.complex_numbers import conj, real
from proa._engine.core.tensor import Tensor, scalar
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError
from proa._engine.ir.graph import Op
from proa._engine.ir.spec import Spec

# Their gradient rules hold as they are: they move, add, round or compare elements.
_LINEAR = """
    add subtract neg rint sum where copy reshape transpose broadcast slice update_slice concat split take scatter
    equal not_equal
""".split()  # noqa: SIM905
# Their gradient rules multiply by a derivative, which has to be conjugated.
_HOLOMORPHIC = "multiply divide matmul prod sqrt exp expm1 log log1p sin cos tanh".split()  # noqa: SIM905
# Composites whose steps mean the same for complex numbers.
_COMPOSITES = """
    matmul linear dot einsum sum prod mean accumulate add_n any all count_nonzero isclose scale round stack tile pad put
    triangle on_diagonal tan rsqrt reciprocal atanh norm vander householder_product
""".split()  # noqa: SIM905
# Functions whose real forms are made of comparisons: their values, and their derivatives from (x, result).
_FUNCTIONS: dict[str, tuple[Callable[..., Any], Callable[[Tensor, Tensor], Tensor]]] = {
    "sinh": (np.sinh, lambda x, y: e.exp(x) - y),
    "cosh": (np.cosh, lambda x, y: (e.expm1(x) - e.expm1(-x)) * 0.5),
    "asin": (np.arcsin, lambda x, y: 1 / e.cos(y)),
    "acos": (np.arccos, lambda x, y: -1 / e.sin(y)),
    "atan": (np.arctan, lambda x, y: 1 / (1 + x * x)),
    "asinh": (np.arcsinh, lambda x, y: 1 / e.sqrt(1 + x * x)),
    "acosh": (np.arccosh, lambda x, y: 1 / (e.sqrt(x - 1) * e.sqrt(x + 1))),
    "log2": (np.log2, lambda x, y: 1 / (x * math.log(2))),
    "log10": (np.log10, lambda x, y: 1 / (x * math.log(10))),
    "sigmoid": (lambda x: 0.5 + 0.5 * np.tanh(0.5 * x), lambda x, y: y * (1 - y)),
}


class _Linear(Primitive):
    """`base` on complex values. The tape is written by `base`, so this reads only what that saves."""

    def __init__(self, base: Primitive) -> None:
        super().__init__(f"complex {base.name}", register=False)
        self.base, self.has_many_outputs = base, base.has_many_outputs
        self.saves_inputs, self.saves_outputs = base.saves_inputs, base.saves_outputs

    def infer(self, *specs: Spec, **attrs: Any) -> Any:
        return self.base.infer(*specs, **attrs)

    def reference(self, *arrays: np.ndarray, **attrs: Any) -> Any:
        return self.base.reference(*arrays, **attrs)

    def gradient(self, *args: Any, **attrs: Any) -> Sequence[Any]:
        return shares_of(self.base, *args, **attrs)


class _Holomorphic(_Linear):
    def gradient(self, grad: Tensor, *args: Any, **attrs: Any) -> Sequence[Any]:
        return [conj(share) for share in shares_of(self.base, conj(grad), *args, **attrs)]


class _Power(_Holomorphic):
    def reference(self, *arrays: np.ndarray, **attrs: Any) -> Any:
        return np.power(*arrays)


class _Function(_Linear):
    def infer(self, *specs: Spec, **attrs: Any) -> Spec:
        return specs[0]

    def reference(self, *arrays: np.ndarray, **attrs: Any) -> Any:
        return _FUNCTIONS[self.base.name][0](*arrays)

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor) -> list[Tensor]:
        result = out if self.saves_outputs else self.base(x)
        return [grad * conj(_FUNCTIONS[self.base.name][1](x, result))]


class _Abs(_Linear):
    def infer(self, *specs: Spec, **attrs: Any) -> Spec:
        return specs[0].with_dtype(dtypes.real_of(specs[0].dtype))

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor) -> list[Tensor]:
        size = e.abs_(x)
        return [x * (grad / e.where(size == 0, scalar(1, size.dtype), size))]


class _Cast(_Linear):
    def infer(self, *specs: Spec, **attrs: Any) -> Spec:
        (x,), dtype = specs, attrs["dtype"]
        if not (dtype.is_complex or dtype is dtypes.bool_):
            raise DTypeError(f"Converting {x} to {dtype.name} would drop the imaginary part. Use real() or abs().")
        return x.with_dtype(dtype)

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, **attrs: Any) -> list[Tensor]:
        return [grad if x.dtype.is_complex else real(grad)]


_FORMS: dict[str, type[_Linear]] = {"abs": _Abs, "cast": _Cast, "pow": _Power}
_FORMS |= dict.fromkeys(_LINEAR, _Linear) | dict.fromkeys(_HOLOMORPHIC, _Holomorphic)


@functools.cache
def _complex_form(primitive: Primitive) -> Primitive | None:
    name = primitive.name
    if name in _FUNCTIONS:
        return _Function(primitive)
    if isinstance(primitive, Composite):
        return primitive if name in _COMPOSITES else None
    return _FORMS[name](primitive) if name in _FORMS and REGISTRY.get(name) is primitive else None


def on_complex(op: Op, primitive: Primitive) -> Op:
    """What stands for `op`, which takes or gives complex numbers. Its outputs are still to be inferred."""
    if (form := _complex_form(primitive)) is None:
        what = "A parameter's update" if op.name == "commit" else op.name
        given = ", ".join(map(str, op.inputs))
        raise DTypeError(f"{what} is not defined for complex numbers, got ({given}). Split them with as_real.")
    return Op(form, op.attrs, op.inputs, ())


Primitive.on_complex = staticmethod(on_complex)
