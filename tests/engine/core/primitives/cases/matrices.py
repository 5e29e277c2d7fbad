"""Complex numbers, LAPACK's primitives and the Fourier transform. Complex values pass as pairs of reals."""

import numpy as np
from engine.core.primitives.table import WIDE_FLOATS, Case, Misuse, normal

from proa._engine.core.primitives import complex_numbers as c
from proa._engine.core.primitives import factorizations as f
from proa._engine.core.primitives import matrices as m
from proa._engine.core.primitives.fourier import fourier
from proa._engine.ir.errors import DTypeError, ShapeError


def case(primitive, label, inputs, **options):
    return Case(primitive, label, inputs, dtypes=WIDE_FLOATS, **options)


def regular(*shape):
    return lambda rng, dtype: (rng.standard_normal(shape) * 0.3 + np.diag(np.arange(shape[-1]) + 2)).astype(dtype.numpy)


def on_pairs(primitive):
    return lambda x, **attrs: c.as_real(primitive(c.as_complex(x), **attrs))


def symmetric(x):
    return x + m.adjoint(x)


CASES = [
    case(c.as_real, "pairs", [normal(3, 2)], through=lambda x: c.as_real(c.as_complex(x)), expect=lambda x: x),
    case(c.as_complex, "scalar", [normal(2)], through=lambda x: c.as_real(c.as_complex(x)), expect=lambda x: x),
    case(c.conjugate, "pairs", [normal(3, 2)], through=on_pairs(c.conjugate), expect=lambda x: x * [1, -1]),
    case(
        fourier, "complex", [normal(3, 2)], through=on_pairs(fourier), form="fftn", axes=(0,), sizes=(3,), norm="ortho"
    ),
    case(m.solve, "broadcast", [regular(3, 3), normal(2, 3, 2)], expect=lambda a, b: np.linalg.inv(a) @ b),
    case(m.det, "batch", [regular(2, 3, 3)]),
    case(m.adjugate, "batch", [regular(2, 2)], expect=lambda x: np.trace(x) * np.eye(2) - x),
    case(m.slogdet, "batch", [regular(2, 3, 3)]),
    case(m.matrix_exp, "batch", [normal(2, 2, 2)]),
    case(f.cholesky, "batch", [regular(2, 3, 3)], through=lambda x: f.cholesky(symmetric(x))),
    case(f.eigh, "lower", [regular(3, 3)], through=lambda x, side: f.eigh.many(symmetric(x), side=side), side="L"),
    case(f.eig, "real", [regular(3, 3)], through=lambda x: list(map(c.real, f.eig.many(x)))),
    case(f.svd, "tall", [normal(3, 2)], full=False),
    case(f.qr, "wide", [normal(2, 3)], full=False),
    case(f.lu, "wide", [normal(2, 3)], pivot=True),
]

MISUSES = [
    Misuse(c.as_real, "real", [normal(2)], DTypeError, "expected a complex tensor"),
    Misuse(c.as_complex, "triples", [normal(3)], ShapeError, "must have size 2"),
    Misuse(m.det, "oblong", [normal(2, 3)], ShapeError, "expected square matrices"),
    Misuse(m.solve, "rows", [normal(2, 2), normal(3, 1)], ShapeError, "does not fit"),
]
