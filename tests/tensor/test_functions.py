"""Each function's value against NumPy, and its gradient against finite differences of the NumPy form."""

import math

import numpy as np
import pytest

import proa as p

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(2, 2, 3, 4))
M, N, SQUARE, V = rng.normal(size=(3, 4)), rng.normal(size=(4, 5)), rng.normal(size=(3, 3)), rng.normal(size=4)
UNIT = rng.uniform(0.1, 0.9, (3, 4))
INTS = np.array([[1, 5, 5, -2], [7, 2, 7, 3], [0, -9, 4, 4]])
ODD = np.array([np.nan, np.inf, -np.inf, -0.0, 0.0, 1.0, -1.0, 1e-20, 1e200, -710.0])
ROWS, PICKS = np.array([2, 0, 2]), np.array([[3, 0], [1, 1], [-1, 2]])
GAPS = np.where(INTS == 7, np.nan, M)
FOLDS = {"add": sum, "mul": math.prod, "mean": np.mean, "amax": max, "amin": min}
T = p.to_tensor


def updated(x, index, value, add=False):
    x = x.copy()
    np.add.at(x, index, value) if add else x.__setitem__(index, value)
    return x


def put(x, values, fold, include_self):
    x = x.copy()
    for at, picks in enumerate(PICKS):
        for column in set(picks):
            x[at, column] = fold([x[at, column]] * include_self + list(values[at, picks == column]))
    return x


def digamma(x):
    far = x + 1000
    return np.log(far) - 1 / (2 * far) - 1 / (12 * far**2) - (1 / (x[..., None] + np.arange(1000))).sum(-1)


def bessel_1(x):
    turn = np.cos(np.arange(256) * np.pi / 128)
    return (np.exp(x[..., None] * turn) * turn).mean(-1)


def case(name, reference, *arrays, args=(), **kwargs):
    return name, lambda *xs: getattr(p, name)(*xs, *args, **kwargs), reference, arrays


def row(name, function, reference, *arrays):
    return name, function, reference, arrays


SAME = "abs sign square floor ceil trunc sqrt reciprocal exp expm1 log log1p log2 log10 sin cos tan sinh cosh tanh"
UNARY = {name: getattr(np, name) for name in [*SAME.split(), "deg2rad", "rad2deg"]}
UNARY |= {f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "tanh")}
UNARY |= {"neg": np.negative, "rsqrt": lambda x: x**-0.5, "erf": np.vectorize(math.erf), "frac": lambda x: x % 1}
UNARY |= {"sigmoid": lambda x: 1 / (1 + np.exp(-x)), "logit": lambda x: np.log(x / (1 - x))}
SAME = "add subtract multiply divide remainder maximum minimum fmax fmin hypot logaddexp copysign equal not_equal"
BINARY = {name: getattr(np, name) for name in [*SAME.split(), "less_equal", "greater_equal", "logical_xor"]}
BINARY |= {"atan2": np.arctan2, "less_than": np.less, "greater_than": np.greater}
EQUATIONS = {
    "ij,jk->ik": (M, N), "bij,bkj->bik": (X, Y), "...j,jk": (X, N), "ii": (SQUARE,), "ii->i": (SQUARE,), "ji": (M,),
    "ij,jk,il->lk": (M, N, SQUARE), "i,j": (V, V), "bij,ij->b": (X, M[:1]), "a...,a...->...": (X, Y[:, :1]),
}  # fmt: skip

CASES = [
    *(case(name, reference, UNIT) for name, reference in UNARY.items()),
    *(case(name, reference, M, V) for name, reference in BINARY.items()),
    *(case(name, getattr(np, name), ODD) for name in ("isnan", "isinf", "isfinite")),
    *(case(n, lambda x, n=n: getattr(np, n)(x, 1), X, axis=1) for n in ("sum", "mean", "prod", "max", "min", "cumsum")),
    *(case(n, lambda x, n=n: getattr(np, n)(x, 1), INTS, axis=1) for n in ("sum", "argmax", "argmin", "count_nonzero")),
    *(case(n, lambda x, n=n: getattr(np, n)(x, 0), INTS > 2, axis=0) for n in ("any", "all", "sum")),
    *(case(name, getattr(np, name), X) for name in ("sum", "mean", "argmax", "cumsum", "median")),
    *(case(name, getattr(np, f"nan{name}"), ODD) for name in ("argmax", "argmin")),
    case("sort", np.sort, ODD),
    *(row(f"einsum {e}", lambda *x, e=e: p.einsum(e, *x), lambda *x, e=e: np.einsum(e, *x), *arrays)
      for e, arrays in EQUATIONS.items()),
    case("acosh", np.arccosh, UNIT + 1),
    case("pow", np.power, UNIT, V),
    case("floor_divide", np.floor_divide, INTS, np.array([2, -3, 4, 5])),
    case("divide", lambda x, y: (x / y).astype(int), INTS, np.array([2, -3, 4, 5]), rounding_mode="trunc"),
    case("round", lambda x: np.round(x, 1), M, decimals=1),
    case("clip", lambda x: x.clip(-0.5, 0.5), M, min=-0.5, max=0.5),
    case("clip", lambda x: x.clip(max=3), INTS, max=3),
    case("scale", lambda x: (x + 1) * 3, M, scale=3, bias=1, bias_after_scale=False),
    row("lerp", lambda x, y: p.lerp(x, y, T(UNIT)), lambda x, y: x + UNIT * (y - x), M, V),
    case("nan_to_num", np.nan_to_num, ODD),
    case("isclose", np.isclose, ODD, ODD * (1 + 1e-7)),
    case("allclose", np.allclose, M, M + 1e-3),
    case("equal_all", np.array_equal, INTS, INTS),
    row("add_n", lambda x, y: p.add_n([x, y, x]), lambda x, y: x + y + x, X, Y),
    case("sum", lambda x: x.sum((0, 2), keepdims=True), X, axis=[-1, 0], keepdim=True),
    case("var", lambda x: x.var(1, ddof=1), X, axis=1),
    case("std", lambda x: x.std((0, 2)), X, axis=[0, 2], unbiased=False),
    case("logsumexp", lambda x: np.logaddexp.reduce(x, -1), X + 800, axis=-1),
    case("nanmean", np.nanmean, ODD[[0, 5, 7]]),
    case("nansum", np.nansum, ODD[[0, 5, 7]]),
    case("cumprod", lambda x: x.cumprod(1), M * (INTS != 2), dim=1),
    case("logcumsumexp", lambda x: np.logaddexp.accumulate(x, 1), M, axis=1),
    row("cummax", lambda x: p.cummax(x, 1)[0], lambda x: np.maximum.accumulate(x, 1), M),
    case("norm", lambda x: np.sqrt((x * x).sum()), X),
    case("norm", lambda x: np.linalg.norm(x, 3, 1), X, p=3, axis=1),
    case("norm", lambda x: np.linalg.norm(x, 1, (2, 1)), X, p=1, axis=[2, 1]),
    case("norm", lambda x: np.linalg.norm(x, -np.inf, (1, 2), True), X, p=-np.inf, axis=[1, 2], keepdim=True),
    case("cdist", lambda x, y: np.linalg.norm(x[:, None] - y, axis=-1), M, UNIT),
    *(case("matmul", np.matmul, *pair) for pair in [(X, N), (V, N), (X, V), (V, V)]),
    case("matmul", lambda x, y: x.swapaxes(1, 2) @ y.T, X, N[:, :3], transpose_x=True, transpose_y=True),
    case("bmm", np.matmul, X, Y.swapaxes(1, 2)),
    case("dot", lambda x, y: (x * y).sum(1), M, UNIT),
    *(case(name, getattr(np, name), M, UNIT) for name in ("inner", "outer", "kron", "tensordot")),
    case("cross", lambda x, y: np.cross(x, y, axis=0), M, UNIT),
    case("trace", lambda x: np.trace(x, 1, 1, 2), X, args=(1, 1, 2)),
    row("matrix_power", lambda x: p.linalg.matrix_power(x, 5), lambda x: np.linalg.matrix_power(x, 5), SQUARE),
    case("reshape", lambda x: x.reshape(2, 2, 6), X, shape=[0, -1, 6]),
    case("flatten", lambda x: x.reshape(2, 12), X, start_axis=1),
    case("unflatten", lambda x: x.reshape(2, 3, 2, 2), X, args=(-1, [2, -1])),
    case("squeeze", lambda x: x[:, 0], X[:1, :1], axis=[1, 2]),
    case("unsqueeze", lambda x: x[None, :, :, None], M, axis=[2, 0]),
    case("transpose", lambda x: x.transpose(2, 0, 1), X, perm=[-1, 0, 1]),
    case("moveaxis", lambda x: np.moveaxis(x, [0, 1], [2, 0]), X, args=([0, 1], [2, 0])),
    case("t", np.transpose, M),
    case("expand", lambda x: np.broadcast_to(x, (2, 3, 4)), M[:1], shape=[2, 3, -1]),
    case("slice", lambda x: x[:, 1:, -3:-1], X, args=([1, 2], [1, -3], [99, -1])),
    case("strided_slice", lambda x: x[:, :, 3:0:-2], X, args=([2], [3], [0], [-2])),
    case("diagonal", lambda x: np.diagonal(x, -1, 2, 1), X, args=(-1, 2, 1)),
    case("diag", lambda x: np.diag(x, -2), V, offset=-2),
    case("diag", lambda x: np.diag(x, 1), M, offset=1),
    case("diag_embed", lambda x: np.stack([np.diag(v) for v in x], 1), M, args=(0, 0, 2)),
    case("tril", lambda x: np.tril(x, 1), X, diagonal=1),
    case("triu", lambda x: np.triu(x, -1), X, diagonal=-1),
    row("meshgrid", lambda *x: p.stack(p.meshgrid(*x, indexing="xy")), lambda *x: np.stack(np.meshgrid(*x)), V, N[0]),
    row("concat", lambda *x: p.concat(x, -1), lambda *x: np.concatenate(x, -1), M, SQUARE),
    row("stack", lambda *x: p.stack(x, -1), lambda *x: np.stack(x, -1), M, UNIT),
    row("split", lambda x: p.split(x, [1, -1, 1], 2)[1], lambda x: x[..., 1:3], X),
    row("chunk", lambda x: p.chunk(x, 2, 2)[1], lambda x: x[..., 2:], X),
    row("unbind", lambda x: p.unbind(x, 1)[2], lambda x: x[:, 2], X),
    case("tile", lambda x: np.tile(x, (2, 1, 3)), M, repeat_times=[2, 1, 3]),
    case("repeat_interleave", lambda x: x.repeat(2, 0), M, args=(2, 0)),
    case("repeat_interleave", lambda x, n: x.repeat(n, 0), M, ROWS, axis=0),
    case("flip", lambda x: x[::-1, :, ::-1], X, axis=[0, -1]),
    case("roll", lambda x: np.roll(x, (1, -5), (1, 2)), X, args=([1, -5], [1, 2])),
    case("roll", lambda x: np.roll(x, 5), X, shifts=5),
    *(case("rot90", lambda x, k=k: np.rot90(x, k), M, k=k) for k in (1, 2, 3)),
    case("diff", lambda x: np.diff(x, 2), M, n=2),
    case("gather", lambda x, i: x[:, i], X, ROWS, axis=1),
    case("index_select", lambda x, i: x[i], M, ROWS),
    case("gather_nd", lambda x, i: x[i[:, 0], i[:, 1]], N, PICKS),
    case("take", lambda x, i: x.take(i, mode="wrap"), V, INTS, mode="wrap"),
    case("take_along_axis", lambda x, i: np.take_along_axis(x, i, 1), M, PICKS, axis=1),
    case("take_along_axis", lambda x, i: x[:, i[0]], M, PICKS[:1], axis=1),
    case("index_sample", lambda x, i: np.take_along_axis(x, i, 1), M, abs(PICKS)),
    case("put_along_axis", lambda x, i, v: updated(x, ([[0], [1], [2]], i), v, True),
         M, PICKS, UNIT[:, :2], args=(1, "add")),
    case("scatter", updated, M, ROWS, UNIT),
    case("scatter", lambda x, i, v: updated(updated(x, i, 0), i, v, True), M, ROWS, UNIT, overwrite=False),
    case("scatter_nd_add", lambda x, i, v: updated(x, tuple(i.T), v, True), N, PICKS, V[:3]),
    row("index_add", lambda x, i, v: p.index_add(x, i, 0, v), lambda *a: updated(*a, True), M, ROWS, UNIT),
    case("index_fill", lambda x, i: updated(x, (..., i), 7), M, ROWS, args=(1, 7)),
    row("index_put", lambda x, i, v: p.index_put(x, [i, i], v, True), lambda x, i, v: updated(x, (i, i), v, True),
        M, ROWS, V[:3]),
    case("where", np.where, INTS > 2, M, V),
    case("masked_fill", lambda x, m: np.where(m, 9, x), X, INTS > 2, value=9),
    case("masked_select", lambda x, m: x[:, m].ravel(), X, INTS > 2),
    case("nonzero", np.argwhere, INTS > 2),
    row("bincount", lambda x: p.bincount(x, T(V[:3])), lambda x: np.bincount(x, V[:3]), ROWS),
    case("sort", lambda x: -np.sort(-x, 1), X, axis=1, descending=True),
    case("argsort", lambda x: np.argsort(-x, kind="stable"), INTS, descending=True),
    row("topk", lambda x: p.topk(x, 2, 1)[0], lambda x: -np.sort(-x, 1)[:, :2], X),
    row("kthvalue", lambda x: p.kthvalue(x, 2)[0], lambda x: np.sort(x)[..., 1], X),
    case("median", lambda x: np.median(x, 1, keepdims=True), X, axis=1, keepdim=True),
    case("searchsorted", lambda a, v: np.searchsorted(a, v, "right"), np.array([0, 2, 2, 4, 7]), INTS, right=True),
    row("unique", lambda x: p.concat(p.unique(x, True, True, True)),
        lambda x: np.concatenate(np.unique(x.ravel(), True, True, True)), INTS),
    row("unique_consecutive", lambda x: p.unique_consecutive(x), lambda x: np.array([1, 5, -2]), INTS[0]),
    row("arange", lambda: p.arange(7, -3, -4), lambda: np.arange(7, -3, -4)),
    row("arange", lambda: p.arange(0, 1, 0.3), lambda: np.arange(0, 1, 0.3).astype("float32")),
    row("linspace", lambda: p.linspace(-1, 2, 7, "float64"), lambda: np.linspace(-1, 2, 7)),
    row("eye", lambda: p.eye(2, 3), lambda: np.eye(2, 3, dtype="float32")),
    row("full", lambda: p.full([T(2), 1], T([3])), lambda: np.full((2, 1), 3, "float32")),
    case("ones_like", np.ones_like, INTS),
    row("arange", lambda: p.arange(1, 1.3, 0.1), lambda: np.array([1, 1.1, 1.2], "float32")),
    row("add_n", lambda x, y: p.add_n([x, y]), np.add, V[:1], np.array(2.0)),
    row("bincount", p.bincount, np.bincount, ROWS, ROWS),
    row("median", lambda x: p.median(x, 0, mode="min")[1], lambda x: np.array(1), np.array([1, np.nan, 2, np.nan])),
    case("lgamma", np.vectorize(math.lgamma), M * 9),
    case("multigammaln", np.vectorize(lambda x: math.lgamma(x) + math.lgamma(x - 0.5) + math.log(math.pi) / 2),
         UNIT + 1, p=2),
    case("digamma", digamma, UNIT * 30),
    row("digamma", lambda x: x.digamma(), lambda x: digamma(1 - x) - np.pi / np.tan(np.pi * x), -7 * UNIT),
    row("polygamma", lambda x: x.polygamma(1) + (1 - x).polygamma(1), lambda x: (np.pi / np.sin(np.pi * x)) ** 2, M),
    row("erfinv", lambda x: x.erf().erfinv(), lambda x: x, UNIT * 4 - 2),
    row("gammainc", lambda x: p.gammainc(T(0.5), x), lambda x: np.vectorize(math.erf)(x**0.5), UNIT * 4),
    row("gammaincc", lambda x: p.gammaincc(T(2.0), x), lambda x: (1 + x) * np.exp(-x), UNIT * 40),
    case("i0", np.i0, M * 15),
    case("i0e", lambda x: np.i0(x) * np.exp(-abs(x)), M * 15),
    case("i1", bessel_1, M * 15),
    case("i1e", lambda x: bessel_1(x) * np.exp(-abs(x)), M * 15),
    case("sinc", np.sinc, np.array([0, 1e-3, 0.3, -2.5])),
    case("stanh", lambda x: 2 * np.tanh(3 * x), M, scale_a=3, scale_b=2),
    *(case(name, getattr(np, name), ODD[1:]) for name in ("signbit", "isposinf", "isneginf")),
    *(case(name, getattr(np, name), INTS, INTS[0] - 1) for name in ("gcd", "lcm", "isin")),
    case("nextafter", np.nextafter, ODD[:, None], ODD),
    case("heaviside", np.heaviside, M, V),
    row("ldexp", p.ldexp, np.ldexp, M, INTS),
    row("frexp", lambda x: p.stack(x.frexp()), lambda x: np.stack(np.frexp(x)), np.append(ODD, [5e-324, 1.7e308, 8])),
    case("bitwise_right_shift", lambda x, y: (x.view("u8") >> y.view("u8")).view("i8"),
         INTS, abs(INTS[2]), is_arithmetic=False),
    *(case("quantile", lambda x, how=how: np.quantile(x, [0.3, 1], (0, 2), method=how), X, args=([0.3, 1], [0, 2]),
           interpolation=how) for how in ("linear", "lower", "higher", "midpoint", "nearest")),
    case("quantile", lambda x: np.quantile(x, 0.4, 1), GAPS, args=(0.4, 1)),
    case("nanquantile", lambda x: np.nanquantile(x, 0.4, 1, keepdims=True), GAPS, args=(0.4, 1, True)),
    case("nanmedian", lambda x: np.nanmedian(x, 0), GAPS, axis=0),
    row("mode", lambda x: p.stack(x.mode()), lambda x: np.array([[5, 7, 4], [2, 2, 3]]), INTS),
    case("histogram", lambda x: np.histogram(x, 5)[0], X, bins=5),
    case("histogram", lambda x: np.histogram(x, 4, (0, 8))[0], INTS, args=(4, 0, 8)),
    row("histogramdd", lambda: p.histogramdd(T(N), 2, density=True)[0], lambda: np.histogramdd(N, 2, density=True)[0]),
    row("trapezoid", p.trapezoid, lambda y, x: ((y[:, 1:] + y[:, :-1]) * np.diff(x)).sum(1) / 2, M, V),
    row("reduce_as", lambda x: x.reduce_as(T(M[:1])), lambda x: x.sum((0, 1))[None], X),
    *(row(f"put_along_axis {how}", lambda x, v, how=how, own=own: x.put_along_axis(T(PICKS), v, 1, how, own, False),
          lambda x, v, how=how, own=own: put(x, v, FOLDS[how], own), M, UNIT[:, :2])
      for how in FOLDS for own in (True, False)),
    row("gather", lambda x: x.gather(dim=1, index=T(PICKS)), lambda x: np.take_along_axis(x, PICKS, 1), M),
    row("index_select", lambda x: x.index_select(1, index=T(ROWS)), lambda x: x[:, ROWS], M),
    row("scatter", lambda x, v: x.scatter(1, T(PICKS), src=v, reduce="add"),
        lambda x, v: put(x, v, sum, True), M, M[:, :2]),
    case("slice_scatter", lambda x, v: updated(x, np.s_[:, ::2], v), M, V[:2], args=([1], [0], [4], [2])),
    case("select_scatter", lambda x, v: updated(x, 1, v), M, V, args=(0, 1)),
    case("diagonal_scatter", lambda x, v: updated(x, ([0, 1, 2], [1, 2, 3]), v), M, V[:3], offset=1),
    case("masked_scatter", lambda x, m, v: updated(x, m, v[:3]), M, np.eye(3, 4, 1, bool), V),
    row("multiplex", lambda x, y: p.multiplex([x, y], T([1, 0])), lambda x, y: np.stack([y[0], x[1]]), X, Y),
    case("shard_index", lambda x: np.where(x >= 5, x - 5, -1), abs(INTS), args=(10, 2, 1)),
    case("unfold", lambda x: np.lib.stride_tricks.sliding_window_view(x, 2, 1), X, args=(1, 2, 1)),
    row("as_strided", lambda x: x[1].as_strided([2, 2], [1, 5], 8), lambda x: x.ravel()[[[1, 6], [2, 7]]], M),
    *(row(n, lambda x, y, n=n: getattr(p, n)([x, y]), lambda x, y, n=n: getattr(np, n)([x, y]), V, V * 2)
      for n in ("dstack", "column_stack")),
    row("tensor_split", lambda x: x.tensor_split(3, 1)[1], lambda x: np.array_split(x, 3, 1)[1], N),
    case("crop", lambda x: x[1:, 1:3], M, args=([-1, 2], [1, 1])),
    case("narrow", lambda x: x[:, 1:3], M, args=(1, -3, 2)),
    row("block_diag", lambda x: p.block_diag([x, x[0]]), lambda x: np.block([[x, x * 0], [x[0] * 0, x[0]]]), M),
    case("combinations", lambda x: x[np.transpose(np.triu_indices(4, 1))], V),
    row("tril_indices", lambda: p.tril_indices(2, 3, 1), lambda: np.array([[0, 0, 1, 1, 1], [0, 1, 0, 1, 2]])),
    row("range", lambda: p.range(1, 7, 3), lambda: np.array([1, 4, 7], "float32")),
    row("kaiser_window", lambda: p.kaiser_window(5, dtype="float64"), lambda: np.kaiser(6, 12)[:5]),
    row("blackman_window", lambda: p.blackman_window(5, False, dtype="float64"), lambda: np.blackman(5)),
]  # fmt: skip
IDS = [name for name, *_ in CASES]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("name", "function", "reference", "arrays"), CASES, ids=IDS)
def test_value_and_gradient(name, function, reference, arrays):
    tensors = [T(array, stop_gradient=array.dtype.kind != "f") for array in arrays]
    result, expected = function(*tensors), np.asarray(reference(*arrays))
    np.testing.assert_allclose(result.numpy(), expected, rtol=1e-10, atol=1e-13)
    assert (result.shape, result.numpy().dtype) == (list(expected.shape), expected.dtype)
    if expected.dtype != np.float64 or not arrays or not all(np.isfinite(array).all() for array in arrays):
        return
    weights = np.random.normal(size=expected.shape)
    result.backward(T(weights))
    for index, tensor in enumerate(tensors):
        if not tensor.stop_gradient:
            step = np.random.normal(size=tensor.shape) * 1e-7
            up, down = (reference(*arrays[:index], arrays[index] + s, *arrays[index + 1 :]) for s in (step, -step))
            slope = 0 if tensor.grad is None else (tensor.grad.numpy() * step).sum()
            assert slope * 1e7 == pytest.approx(((up - down) * weights).sum() * 0.5e7, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "log2", "log10"])
def test_composed_functions_are_accurate_everywhere(name, dtype):
    with np.errstate(all="ignore"):
        x = np.concatenate([ODD, np.linspace(-1, 1, 201), np.logspace(-30, 30, 61), np.linspace(1, 89, 89)]).astype(
            dtype
        )
        expected = (UNARY | {"acosh": np.arccosh})[name](x.astype("float64")).astype(dtype)
    np.testing.assert_allclose(getattr(p, name)(T(x)).numpy(), expected, rtol=6 * np.finfo(dtype).eps)


@pytest.mark.parametrize("name", ["atan2", "logaddexp", "copysign", "fmax"])
def test_special_pairs(name):
    with np.errstate(all="ignore"):
        expected = BINARY[name](ODD[:, None], ODD)
    np.testing.assert_allclose(getattr(p, name)(T(ODD[:, None]), T(ODD)).numpy(), expected, rtol=1e-14)


def test_logarithms_of_powers_are_whole():
    assert p.log10(T(10.0 ** np.arange(20))).tolist() == p.log2(T(2.0 ** np.arange(20))).tolist() == list(range(20))


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (p.max, [1.0, 3, 3], [0, 0.5, 0.5]),
        (lambda x: p.clip(x, 1, 3), [1.0, 2, 3, 4], [1, 1, 1, 0]),
        (p.norm, [0.0, 0], [0, 0]),
        (p.std, [1.0, 1], [0, 0]),
        (p.atan, [0.0, 1], [1, 0.5]),
        (p.logsumexp, [0.0, -np.inf], [1, 0]),
    ],
)
def test_gradients_at_corners(function, x, expected):
    x = T(x, stop_gradient=False)
    function(x).backward()
    assert x.grad.tolist() == expected


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_sixteen_bit_formulas_round_once(dtype):
    x = T(np.random.normal(100, 20, 999), dtype)
    for function in (p.mean, p.var, p.norm, p.logsumexp, p.rsqrt):
        assert function(x).dtype is x.dtype
        assert function(x).tolist() == function(x.astype("float32")).astype(dtype).tolist()


@pytest.mark.parametrize(
    "name", ["sum", "mean", "max", "argmax", "cumsum", "norm", "logsumexp", "sort", "flatten", "t"]
)
def test_a_tensor_without_axes(name):
    assert getattr(p, name)(T(2.0)).item() == (0 if name == "argmax" else 2)


def test_a_tensor_without_elements():
    x = p.zeros([0, 3])
    assert (x.sum(0).tolist(), x.all().item(), x.any().item()) == ([0, 0, 0], True, False)
    assert [y.shape for y in (x.reshape([3, 0]), x.cumsum(0), x.T @ x, x.nonzero())] == [[3, 0], [0, 3], [3, 3], [0, 2]]


def test_other_spellings():
    x, out = T(X), p.zeros([3, 4], "float64")
    assert p.sum(input=x, dim=1, keepdims=True, name="total").shape == x.sum(1, None, True, "total").shape == [2, 1, 4]
    assert x.reshape(4, 6).shape == p.zeros(4, 6).shape == p.rand(size=(4, 6), device="cpu").shape == [4, 6]
    assert x.transpose(0, 2).shape == x.permute(2, 1, 0).shape == x.T.shape == [4, 3, 2]
    assert p.add(T(M), T(V), out=out) is out
    assert out.tolist() == (M + V).tolist()
    assert not p.ones([1], requires_grad=True).stop_gradient
    assert not p.tensor([1.0], requires_grad=True).stop_gradient
    assert (T(INTS) + T(M)).dtype is p.float64


BAD = [
    (lambda x: x.sum(3), ValueError, r"sum: axis 3 .*\[-3, 3\)"),
    (lambda x: x.reshape([5, -1]), ValueError, r"reshape: .*24 elements"),
    (lambda x: x.transpose([0, 0, 1]), ValueError, "transpose: .*permutation"),
    (lambda x: x.chunk(2, 1), ValueError, "does not divide into 2"),
    (lambda x: p.stack([x, x[0]]), ValueError, r"stack: .*\[3, 4\]"),
    (lambda x: x @ x, ValueError, "matmul: .*4 columns"),
    (lambda x: x.gather(T([2])), IndexError, r"gather: index 2 .*\[-2, 2\)"),
    (lambda x: x.gather_nd(T([[0, 1]]) * 3).numpy(), IndexError, r"gather_nd: index 3 .*\[-3, 3\)"),
    (lambda x: x.quantile(1.5), ValueError, "quantile: q"),
    (lambda x: x.as_strided([5], [6]), IndexError, "as_strided: elements 0 to 24"),
    (lambda x: x.masked_scatter(x == x, x[0]).numpy(), IndexError, "masked_scatter: .*12"),
    (lambda x: p.poisson(-x.abs()).numpy(), IndexError, "poisson: .*negative"),
    (lambda x: x.topk(5), ValueError, "topk: k=5"),
    (lambda x: p.einsum("abc,abc", x, x.T), ValueError, "einsum: sizes for 'a'"),
    (lambda x: x.max(dim=1), TypeError, "dim"),
    (lambda x: p.exp(x.numpy()), TypeError, "exp: expected a Tensor, got ndarray"),
    (lambda x: p.zeros([2.5]), TypeError, "zeros: expected integers"),
    (lambda x: p.zeros([1 << 50]), MemoryError, "GiB"),
    (lambda x: p.arange(0, 1, 0), ValueError, "arange"),
    (lambda x: T([[1], [1, 2]]), ValueError, "to_tensor"),
    (lambda x: T("text"), TypeError, "to_tensor"),
    (lambda x: x[0].add_(x), ValueError, r"add_: .*\[2, 3, 4\]"),
    (lambda x: T([1]).add_(0.5), TypeError, "add_: .*float32"),
    (lambda x: x.set_value(M), ValueError, r"set_value: .*\[3, 4\]"),
]


@pytest.mark.parametrize(("call", "error", "message"), BAD, ids=[message for *_, message in BAD])
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(T(X))
