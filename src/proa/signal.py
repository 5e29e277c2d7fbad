"""Short-time Fourier transforms."""

from __future__ import annotations

from proa import fft
from proa._engine.core.primitives import movement
from proa._engine.core.primitives.elementwise import abs_, astype
from proa._engine.core.primitives.lookup import checked, scatter, take
from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._lib.arguments import public
from proa.tensor import arange, ones, zeros

__all__ = ["stft", "istft", "frame", "overlap_add"]


def _samples(length: int, count: int, hop: int, axis: int) -> Tensor:
    """The position of each sample of each frame: [count, length] for the axis 0, and [length, count] for -1."""
    within, starts = arange(length), arange(count) * hop
    return starts[:, None] + within if axis == 0 else within[:, None] + starts


def _check_framing(name: str, x: Tensor, rank: int, hop_length: int, axis: int) -> None:
    if axis not in (0, -1) or hop_length < 1 or x.ndim < rank:
        raise ValueError(
            f"{name}: expected axis 0 or -1, a positive hop_length and at least {rank} dimensions, "
            f"got {axis}, {hop_length} and shape {x.shape}."
        )


@public
def frame(x: Tensor, frame_length: int, hop_length: int, axis: int = -1) -> Tensor:
    """Overlapping stretches of a signal: [..., frame_length, frames], or [frames, frame_length, ...] for axis 0."""
    _check_framing("frame", x, 1, hop_length, axis)
    if not 0 < frame_length <= x.shape[axis]:
        raise ShapeError(f"frame: a frame of {frame_length} does not fit in a signal of {x.shape[axis]}.")
    count = 1 + (x.shape[axis] - frame_length) // hop_length
    return take(x, _samples(frame_length, count, hop_length, axis), axis=axis % x.ndim)


@public
def overlap_add(x: Tensor, hop_length: int, axis: int = -1) -> Tensor:
    """The sum of frames, laid out as `frame` gives them, each put `hop_length` after the last."""
    _check_framing("overlap_add", x, 2, hop_length, axis)
    count, length = x.shape[:2] if axis == 0 else x.shape[:-3:-1]
    size = (count - 1) * hop_length + length
    total = zeros([size, *x.shape[2:]] if axis == 0 else [*x.shape[:-2], size], x.dtype)
    return scatter(total, _samples(length, count, hop_length, axis), x, axis=axis % total.ndim, add=True)


def _window(name: str, window: Tensor | None, length: int | None, n_fft: int, like: Tensor) -> Tensor:
    """The window as a column, centred in a frame."""
    length = n_fft if length is None else length
    if not 0 < length <= n_fft or (window is not None and window.shape != [length]):
        shape = "none" if window is None else window.shape
        raise ShapeError(f"{name}: win_length {length} must be at most n_fft {n_fft} and fit the window, got {shape}.")
    window = ones([length], dtypes.real_of(like.dtype)) if window is None else window
    return movement.pad(window, [((n_fft - length) // 2, (n_fft - length + 1) // 2)])[:, None]


def _centred(x: Tensor, width: int, mode: str) -> Tensor:
    last = x.shape[-1] - 1
    if mode == "constant":
        return movement.pad(x, [(0, 0)] * (x.ndim - 1) + [(width, width)])
    if mode != "reflect" or width > last:
        raise ValueError(
            f"stft: pad_mode must be 'constant', or 'reflect' for a signal longer than n_fft // 2; "
            f"got {mode!r} for {last + 1} samples."
        )
    return take(x, last - abs_(last - abs_(arange(-width, last + 1 + width))), axis=x.ndim - 1)


@public
def stft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
) -> Tensor:
    """The spectra of windowed frames, as [..., bins, frames]. A real signal gives half of each by default."""
    if x.ndim not in (1, 2):
        raise ShapeError(f"stft: expected a signal or a batch of signals, got shape {x.shape}.")
    x = _centred(x, n_fft // 2, pad_mode) if center else x
    frames = frame(x, n_fft, n_fft // 4 if hop_length is None else hop_length)
    frames = frames * _window("stft", window, win_length, n_fft, x)
    if onesided and frames.dtype.is_complex:
        raise DTypeError("stft: onesided must be False for a complex signal or window.")
    is_half = not frames.dtype.is_complex if onesided is None else onesided
    result: Tensor = (fft.rfft if is_half else fft.fft)(frames, None, -2, "ortho" if normalized else "backward")
    return result


@public
def istft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool = True,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signal whose `stft` is nearest to `x`. Every sample must lie under some window that is not zero there."""
    bins, hop = n_fft // 2 + 1 if onesided else n_fft, n_fft // 4 if hop_length is None else hop_length
    if x.ndim not in (2, 3) or x.shape[-2] != bins or not x.dtype.is_complex:
        raise ShapeError(f"istft: expected complex spectra of shape [..., {bins}, frames], got {x._value.spec}.")
    weights, norm = _window("istft", window, win_length, n_fft, x), "ortho" if normalized else "backward"
    if (onesided and return_complex) or (weights.dtype.is_complex and not return_complex):
        raise ValueError("istft: return_complex needs onesided=False, and a complex window needs return_complex.")
    frames = (fft.ifft if return_complex else fft.irfft)(x, n_fft, -2, norm)
    total = overlap_add(frames * weights.conj(), hop)
    envelope = overlap_add((abs_(weights) ** 2).expand([n_fft, x.shape[-1]]), hop)
    start = n_fft // 2 if center else 0
    kept = slice(start, envelope.size - start if length is None else start + length)
    total, envelope = total[..., kept], envelope[kept]
    gaps = astype(envelope < 1e-11, dtypes.int64).sum()
    return total / (envelope + checked("istft: the number of samples that no window covers,", gaps, 1))
