import numpy as np
import pytest
import support
from linalg.formulas import check, noise, tensor

import proa
from proa import fft, signal
from proa._engine.ir.errors import DTypeError, RangeError
from proa.static._mode import static_mode


@pytest.fixture(autouse=True)
def reference():
    with support.backend("reference"):
        yield


def assigned(a, b):
    result = a * 1
    result[1:, ::2] = b[:1, :2]
    return result


# Formulas that read the same for tensors and for arrays.
ALIKE = [
    lambda a, b: a * b - a / b + 2j / a,
    lambda a, b: a**b + a**3 + a**0.5,
    lambda a, b: abs(a) * b.conj(),
    lambda a, b: a @ b.T,
    lambda a, b: a.sum(0) * b.mean() + a.prod(0),
    lambda a, b: a[[1, 1, 0], ::-1].reshape([-1]) * b[0, 0],
    assigned,
]
PAIRS = [
    *[(function, function) for function in ALIKE],
    (lambda a, b: proa.einsum("ij,kj->ki", a, b), lambda a, b: b @ a.T),
    (lambda a, b: proa.polar(a.real(), b.imag()), lambda a, b: a.real * np.exp(1j * b.imag)),
    (lambda a, b: proa.stack([a.tril(), b]).tile([2]), lambda a, b: np.tile(np.stack([np.tril(a), b]), 2)),
    (lambda a, b: proa.where(a.real() > 0, a, b), lambda a, b: np.where(a.real > 0, a, b)),
]
UNARY = "angle sqrt exp expm1 log log1p log2 log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"


@pytest.mark.parametrize(("function", "expect"), PAIRS)
def test_formulas(function, expect):
    check(function, [noise(2, 3, is_complex=True, seed=seed) for seed in (0, 1)], expect)


@pytest.mark.parametrize("name", UNARY.split())
def test_functions(name):
    expect = getattr(np, "arc" + name[1:] if name[0] == "a" and name != "angle" else name)
    check(getattr(proa, name), [noise(12, is_complex=True)], expect)


def test_second_derivatives():
    def slope(z):
        z.stop_gradient = False
        return proa.grad((z * z.sin() + 1).abs().sum(), z, create_graph=True)

    check(slope, [noise(3, is_complex=True)])


@pytest.mark.parametrize(
    "function", [proa.var, proa.max, proa.floor, proa.erf, proa.nn.functional.softmax, proa.argsort, lambda z: z < z]
)
def test_what_needs_real_numbers_refuses(function):
    with pytest.raises(DTypeError, match="complex"):
        function(tensor(noise(3, is_complex=True)))


def test_the_imaginary_part_is_never_dropped():
    z = tensor(noise(3, is_complex=True))
    with pytest.raises(DTypeError, match="imaginary"):
        proa.zeros([3])[:] = z
    z.stop_gradient = False
    z.abs().sum().backward()
    with pytest.raises((DTypeError, TypeError), match="complex"):
        proa.optimizer.Adam(parameters=[z]).step()


def test_promotion():
    narrow, wide = proa.ones([2], "complex64"), proa.ones([2], "float64")
    assert (narrow * wide).dtype is (wide * 1j).dtype is proa.complex128
    assert (narrow * wide[0]).dtype is (proa.ones([2]) * narrow[0]).dtype is (proa.arange(2) * 1j).dtype is narrow.dtype


def test_files(tmp_path):
    z = noise(2, 3, is_complex=True)
    proa.save({"z": tensor(z)}, tmp_path / "z.pdparams")
    np.testing.assert_array_equal(proa.load(tmp_path / "z.pdparams")["z"].numpy(), z)


def spectral_layer():
    """Outputs and gradients of a Fourier layer, with one result twice and one that is a constant."""
    x, w = (support.tensor(noise(*shape).astype("float32"), leaf=True) for shape in [(2, 3, 8), (3, 3, 2, 2)])
    modes = proa.zeros([2, 3, 5], "complex64")
    modes[..., :2] = proa.einsum("bix,iox->box", fft.rfft(x)[..., :2], w.as_complex())
    y = fft.irfft(modes)
    (y * y).sum().backward()
    return [each.numpy() for each in (y, x.grad, w.grad, *[(z + 1).as_real() for z in (modes, modes)])]


def test_every_mode_gives_the_same_bits():
    expected, results = spectral_layer(), []
    for mode in support.MODES:
        with support.backend("cpu"), support.mode(mode):
            results.append(spectral_layer())
            first, second = (proa.ones([2], "complex64") * 3 for _ in range(2))
            assert first.tolist() == second.tolist() == [3, 3]
        for actual, same, near in zip(results[-1], results[0], expected):
            support.assert_same_bits(actual, same)
            support.assert_close(actual, near, 1e-5)


def numpy_transform(kind, x, sizes, axes, norm):
    if "h" not in kind:
        return getattr(np.fft, f"{kind}n")(x, sizes, axes, norm)
    if kind == "hfft":
        return np.fft.hfft(np.fft.fft(x, sizes[0], axes[0], norm), sizes[1], axes[1], norm)
    return np.fft.ifft(np.fft.ihfft(x, sizes[1], axes[1], norm), sizes[0], axes[0], norm)


@pytest.mark.parametrize(
    "options", [([4, 5], [0, 2], "backward"), ([2, 6], [2, 1], "ortho"), ([3, 2], [0, 1], "forward")]
)
@pytest.mark.parametrize("kind", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_fourier_transforms(kind, options):
    x, (sizes, axes, norm) = noise(3, 5, 4, is_complex=kind not in ("rfft", "ihfft")), options
    check(lambda x: getattr(fft, f"{kind}2")(x, *options), [x], lambda x: numpy_transform(kind, x, *options))
    last = sizes[1], axes[1], norm
    check(lambda x: getattr(fft, kind)(x, *last), [x], lambda x: getattr(np.fft, kind)(x, *last))


def test_frequencies_and_shifts():
    for name in "fftfreq", "rfftfreq":
        np.testing.assert_allclose(getattr(fft, name)(6, 0.3).numpy(), getattr(np.fft, name)(6, 0.3), rtol=1e-6)
    for name in "fftshift", "ifftshift":
        check(getattr(fft, name), [noise(3, 4)], getattr(np.fft, name))


def test_short_time_transforms():
    def frames(x, window):
        padded = np.pad(x, 4, "reflect")
        return np.stack([np.fft.rfft(padded[at : at + 8] * np.pad(window, 1)) for at in range(0, 22, 3)], -1)

    inputs = [noise(21), abs(noise(6)) + 0.1]
    check(lambda x, w: x.stft(8, 3, 6, w), inputs, frames)
    check(lambda x, w: signal.istft(x.stft(8, 3, 6, w), 8, 3, 6, w), inputs, lambda x, _: x)
    with pytest.raises(RangeError, match="no window covers"):
        signal.istft(proa.ones([5, 4], "complex64"), 8, 6, 2).numpy()


def test_static_programs():
    x = noise(2, 4).astype("float32")
    with static_mode(), proa.static.program_guard(program := proa.static.Program()):
        data = proa.static.data("x", [None, 4])
        data.stop_gradient = False
        power = (fft.fft(data, norm="ortho").abs() ** 2).sum() + proa.linalg.inv(data.T @ data + proa.eye(4)).sum() * 0
        (grad,) = proa.static.Executor().run(program, {"x": x}, proa.static.gradients(power, data))
    np.testing.assert_allclose(grad, 2 * x, rtol=1e-5)
