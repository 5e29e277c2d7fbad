"""Scales of frequency and loudness, and the matrices of mel filters and cepstra."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from proa import tensor
from proa._engine.core.tensor import Tensor, read
from proa._lib.arguments import converted, dtype_or
from proa._lib.ops.support import check_choice
from proa._lib.paths import provide
from proa.audio._windows import get_window

__all__ = [
    "compute_fbank_matrix", "create_dct", "fft_frequencies", "hz_to_mel", "mel_frequencies", "mel_to_hz", "power_to_db",
    "get_window",
]  # fmt: skip
__path__: list[str] = []  # so that the paths below can be imported

# Slaney's scale is linear up to a knee, and logarithmic above it.
_KNEE_HZ, _KNEE_MELS, _LOG_STEP = 1000.0, 15.0, math.log(6.4) / 27


def _wide(x: Any) -> Tensor:
    return x if isinstance(x, Tensor) else tensor.to_tensor(x, "float64")


def hz_to_mel(freq: Any, htk: bool = False) -> Any:
    """A number or a tensor of frequencies in mels, on HTK's scale or Slaney's."""
    x = _wide(freq)
    above = _KNEE_MELS + (x.clip(_KNEE_HZ) / _KNEE_HZ).log() / _LOG_STEP
    mels = 2595 * (1 + x / 700).log10() if htk else tensor.where(x > _KNEE_HZ, above, x * (_KNEE_MELS / _KNEE_HZ))
    return mels if x is freq else mels.item()


def mel_to_hz(mel: Any, htk: bool = False) -> Any:
    """The inverse of `hz_to_mel`."""
    x = _wide(mel)
    above = _KNEE_HZ * ((x - _KNEE_MELS) * _LOG_STEP).exp()
    hertz = 700 * (10 ** (x / 2595) - 1) if htk else tensor.where(x > _KNEE_MELS, above, x * (_KNEE_HZ / _KNEE_MELS))
    return hertz if x is mel else hertz.item()


def mel_frequencies(
    n_mels: int = 64, f_min: float = 0.0, f_max: float = 11025.0, htk: bool = False, dtype: Any = "float32"
) -> Tensor:
    """Frequencies that are evenly spaced in mels."""
    mels = np.linspace(hz_to_mel(f_min, htk), hz_to_mel(f_max, htk), n_mels)
    return converted(mel_to_hz(converted(mels, None), htk), dtype_or(dtype))


def fft_frequencies(sr: int, n_fft: int, dtype: Any = "float32") -> Tensor:
    """The frequency of each bin of a real transform."""
    return converted(np.linspace(0, sr / 2, n_fft // 2 + 1), dtype_or(dtype))


def compute_fbank_matrix(
    sr: int, n_fft: int, n_mels: int = 64, f_min: float = 0.0, f_max: float | None = None, htk: bool = False,
    norm: str | float | None = "slaney", dtype: Any = "float32",
) -> Tensor:  # fmt: skip
    """Triangular filters [mels, bins]. `norm` gives them equal areas, or is the order of a norm that is to be 1."""
    edges = read(mel_frequencies(n_mels + 2, f_min, sr / 2 if f_max is None else f_max, htk, "float64"))[:, None]
    bins, low, peak, high = read(fft_frequencies(sr, n_fft, "float64")), edges[:-2], edges[1:-1], edges[2:]
    filters = np.minimum((bins - low) / (peak - low), (high - bins) / (high - peak)).clip(0)
    if isinstance(norm, int | float):
        filters /= np.linalg.norm(filters, norm, 1, keepdims=True).clip(1e-12)
    else:
        check_choice("compute_fbank_matrix", "norm", norm, ("slaney", None))
        filters *= 2 / (high - low) if norm else 1
    return converted(filters, dtype_or(dtype))


def create_dct(n_mfcc: int, n_mels: int, norm: str | None = "ortho", dtype: Any = "float32") -> Tensor:
    """The matrix [mels, coefficients] of the cosine transform of type II."""
    check_choice("create_dct", "norm", norm, ("ortho", None))
    orders = np.arange(n_mfcc)
    cosines = np.cos(np.pi / n_mels * np.outer(np.arange(n_mels) + 0.5, orders))
    return converted(cosines * (np.sqrt((1 + (orders > 0)) / n_mels) if norm else 2), dtype_or(dtype))


def power_to_db(spect: Tensor, ref_value: float = 1.0, amin: float = 1e-10, top_db: float | None = 80.0) -> Tensor:
    """Decibels above `ref_value`. Powers count as at least `amin`, and lie at most `top_db` below the largest."""
    if amin <= 0 or ref_value <= 0 or (top_db or 0) < 0:
        raise ValueError(f"power_to_db: amin, ref_value and top_db must be positive, got {amin, ref_value, top_db}.")
    decibels = 10 * spect.clip(amin).log10() - 10 * math.log10(max(ref_value, amin))
    return decibels if top_db is None else tensor.maximum(decibels, decibels.max() - top_db)


provide(__name__, {"functional window": __name__})
