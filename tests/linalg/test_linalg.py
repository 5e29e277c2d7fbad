import numpy as np
import pytest
import support
from linalg.formulas import check, noise, tensor
from numpy import linalg as N

import proa
from proa import linalg as L


@pytest.fixture(autouse=True)
def reference():
    with support.backend("reference"):
        yield


def H(x):
    return x.conj().swapaxes(-1, -2)


def spd(x):
    return x @ H(x)


def projector(x):
    return spd(x[..., -2:])


def series(x):
    return sum(N.matrix_power(x, k) / np.prod(np.arange(1.0, k + 1)) for k in range(60))


def reflections(x, tau):
    vectors = np.tril(x, -1) + np.eye(*x.shape)
    return N.multi_dot([np.eye(len(x)) - t * np.outer(v, v.conj()) for v, t in zip(vectors.T, tau)])


SQUARE, TALL, WIDE, SIDE = (2, 4, 4), (2, 5, 3), (3, 5), (2, 4, 3)
ANY_SHAPE = {
    "svd": (lambda a: (lambda u, s, vh: (u @ vh, s))(*L.svd(a)), None),
    "svd-full": (lambda a: (lambda u, s, vh: (projector(u), projector(H(vh))))(*L.svd(a, True)), None),
    "svdvals": (L.svdvals, lambda a: N.svd(a)[1]),
    "qr": (L.qr, lambda a: tuple(N.qr(a))),
    "qr-complete": (lambda a: projector(L.qr(a, "complete")[0]), None),
    "lu": (L.lu, None),
    "lu-product": (lambda a: L.multi_dot(L.lu_unpack(*L.lu(a))), lambda a: a),
    "pinv": (L.pinv, N.pinv),
    "pinv-truncated": (lambda a: L.pinv(a, 0.6), lambda a: N.pinv(a, 0.6)),
    "pinv-deficient": (lambda a: L.pinv(spd(a[..., :2]), 1e-9), lambda a: N.pinv(spd(a[..., :2]), 1e-9)),
    "rank": (lambda a: L.matrix_rank(spd(a)) + a.sum() * 0, lambda a: N.matrix_rank(a)),
    "cond": (L.cond, N.cond),
    **{
        f"norm-{p}": (lambda a, p=p: L.norm(a, p, [-1, -2], True), lambda a, p=p: N.norm(a, p, (-1, -2), True))
        for p in ("nuc", 2, -2, 1, "fro")
    },
}
ROWS = {f"{name}-{shape}": (*pair, shape) for name, pair in ANY_SHAPE.items() for shape in (SQUARE, TALL, WIDE)} | {
    "inv": (L.inv, N.inv, SQUARE),
    "det": (L.det, N.det, SQUARE),
    "det-2": (L.det, N.det, (2, 2)),
    "det-3": (L.det, N.det, (2, 3, 3)),
    "slogdet": (L.slogdet, lambda a: np.stack(N.slogdet(a)), SQUARE),
    "exp": (L.matrix_exp, series, SQUARE),
    "power": (lambda a: a.matrix_power(-3), lambda a: N.matrix_power(a, -3), SQUARE),
    "cholesky": (lambda a: spd(a).cholesky(True), lambda a: H(N.cholesky(spd(a))), WIDE),
    "cholesky-inverse": (lambda a: L.cholesky(spd(a)).cholesky_inverse(), lambda a: N.inv(spd(a)), WIDE),
    "eigvalsh": (lambda a: L.eigvalsh(a + H(a), "U"), lambda a: N.eigvalsh(a + H(a)), SQUARE),
    "eigh": (lambda a: projector(L.eigh(a + H(a))[1]), lambda a: projector(N.eigh(a + H(a))[1]), SQUARE),
    "eig": (lambda a: (a.eigvals(), a.eig()[1].abs()), lambda a: (N.eig(a)[0], abs(N.eig(a)[1])), SQUARE),
    "pinv-hermitian": (lambda a: L.pinv(a + H(a), hermitian=True), lambda a: N.inv(a + H(a)), SQUARE),
    "cond-1": (lambda a: L.cond(a, 1), lambda a: N.cond(a, 1), SQUARE),
    "solve": (L.solve, N.solve, SQUARE, SIDE),
    "solve-vectors": (L.solve, lambda a, b: N.solve(a, b[..., None])[..., 0], SQUARE, (2, 4)),
    "solve-right": (lambda a, b: L.solve(a, b, False), lambda a, b: b @ N.inv(a), SQUARE, (3, 4)),
    "triangular": (
        lambda a, b: L.triangular_solve(a, b, True, True, True),
        lambda a, b: N.solve((np.triu(a, 1) + np.eye(4)).swapaxes(1, 2), b),
        SQUARE,
        SIDE,
    ),
    "cholesky-solve": (L.cholesky_solve, lambda b, a: N.solve(spd(np.tril(a)), b), SIDE, SQUARE),
    "lu-solve": (lambda a, b: L.lu_solve(b, *L.lu(a)), N.solve, SQUARE, SIDE),
    "lu-solve-adjoint": (lambda a, b: L.lu_solve(b, *L.lu(a), "C"), lambda a, b: N.solve(H(a), b), SQUARE, SIDE),
    "lstsq": (lambda a, b: L.lstsq(a, b, driver="gelsd"), lambda a, b: N.lstsq(a, b, None), (5, 3), (5, 2)),
    "householder": (L.householder_product, lambda a, t: reflections(a, t)[:, :3], (5, 3), (3,)),
    "ormqr": (lambda *x: L.ormqr(*x, False, True), lambda a, t, y: y @ H(reflections(a, t)), (5, 3), (3,), (2, 5)),
    "cov": (
        lambda a: L.cov(a, False, True, proa.to_tensor([1, 3, 2]), proa.to_tensor([0.5, 1, 2])),
        lambda a: np.cov(a, rowvar=False, fweights=[1, 3, 2], aweights=[0.5, 1, 2]),
        WIDE,
    ),
    "corrcoef": (L.corrcoef, np.corrcoef, WIDE),
    "vecdot": (proa.vecdot, lambda a, b: (a.conj() * b).sum(-1), WIDE, (5,)),
    "vander": (lambda a: a.vander(3), lambda a: np.vander(a, 3), (4,)),
    "baddbmm": (lambda *x: proa.baddbmm(*x, 2, 3), lambda c, a, b: 2 * c + 3 * a @ b, (3,), SQUARE, SIDE),
    "pdist": (proa.pdist, lambda a: N.norm(a[[0, 0, 1]] - a[[1, 2, 2]], axis=1), WIDE),
    "renorm": (lambda a: a.renorm(2, 1, 1.5), lambda a: a * np.minimum(1, 1.5 / N.norm(a, axis=0)), WIDE),
}


@pytest.mark.parametrize("is_complex", [False, True], ids=["real", "complex"])
@pytest.mark.parametrize("name", ROWS)
def test_values_and_gradients(name, is_complex):
    function, expect, *shapes = ROWS[name]
    check(function, [noise(*shape, is_complex=is_complex, seed=i) for i, shape in enumerate(shapes)], expect)


@pytest.mark.parametrize(
    ("function", "point"),
    [(L.det, np.diag([1.0, 2, 3, 0])), (L.pinv, np.eye(3)), (lambda a: L.norm(a, "nuc"), np.eye(3))],
    ids=["singular", "tied-pinv", "tied-norm"],
)
def test_gradients_at_special_matrices(function, point):
    check(function, [point])


def test_low_rank_matrices_are_recovered():
    x = noise(9, 2) @ noise(2, 7)
    for (u, s, v), expected in (L.svd_lowrank(tensor(x), 3), x), (L.pca_lowrank(tensor(x), 3), x - x.mean(0)):
        np.testing.assert_allclose((u * s @ v.T).numpy(), expected, atol=1e-10)


def test_lu_reports_its_first_zero_pivot():
    assert L.lu(tensor(np.stack([np.ones((3, 3)), np.eye(3)])), get_infos=True)[2].tolist() == [2, 0]


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize(("function", "says"), [(L.inv, "singular"), (L.cholesky, "not positive definite")])
def test_unfit_matrices_raise(function, says, backend):
    with support.backend(backend), pytest.raises(ValueError, match=says):
        function(proa.ones([2, 2])).numpy()


def test_mixed_precision_leaves_solvers_alone():
    x = tensor(noise(4, 4).astype("float32"))
    functions = [L.pinv, L.cov, lambda x: L.lstsq(x, x)[0], lambda x: L.lu_solve(x, *L.lu(x))]
    with proa.amp.auto_cast(dtype="bfloat16"):
        results = [function(x) for function in functions]
    for result, function in zip(results, functions):
        support.assert_same_bits(result.numpy(), function(x).numpy())
