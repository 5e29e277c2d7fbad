"""Layers from waveforms [batch, time] to features [batch, bins, frames]."""

from __future__ import annotations

from typing import Any

from proa import signal, tensor
from proa._engine.core.tensor import Tensor
from proa.audio.functional import compute_fbank_matrix, create_dct, get_window, power_to_db
from proa.nn import Layer

__all__ = ["Spectrogram", "MelSpectrogram", "LogMelSpectrogram", "MFCC"]


class Spectrogram(Layer):
    """The magnitudes of `signal.stft`, to a power."""

    fft_window: Tensor

    def __init__(
        self, n_fft: int = 512, hop_length: int | None = 512, win_length: int | None = None, window: Any = "hann",
        power: float = 1.0, center: bool = True, pad_mode: str = "reflect", dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__()
        if power <= 0:
            raise ValueError(f"Spectrogram: power must be positive, got {power}.")
        self.power, self._framing, self._edges = power, (n_fft, hop_length, win_length or n_fft), (center, pad_mode)
        self.register_buffer("fft_window", get_window(window, win_length or n_fft, dtype=dtype))

    def forward(self, x: Tensor) -> Tensor:
        return signal.stft(x, *self._framing, self.fft_window, *self._edges).abs() ** self.power


class MelSpectrogram(Layer):
    """A `Spectrogram` through mel filters."""

    fbank_matrix: Tensor

    def __init__(
        self, sr: int = 22050, n_fft: int = 2048, hop_length: int | None = 512, win_length: int | None = None,
        window: Any = "hann", power: float = 2.0, center: bool = True, pad_mode: str = "reflect", n_mels: int = 64,
        f_min: float = 50.0, f_max: float | None = None, htk: bool = False, norm: Any = "slaney",
        dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__()
        self._spectrogram = Spectrogram(n_fft, hop_length, win_length, window, power, center, pad_mode, dtype)
        self.n_mels, self.f_min, self.f_max, self.htk, self.norm = n_mels, f_min, f_max, htk, norm
        f_max = sr // 2 if f_max is None else f_max
        self.register_buffer("fbank_matrix", compute_fbank_matrix(sr, n_fft, n_mels, f_min, f_max, htk, norm, dtype))

    def forward(self, x: Tensor) -> Tensor:
        return tensor.matmul(self.fbank_matrix, self._spectrogram(x))


class LogMelSpectrogram(Layer):
    """A `MelSpectrogram` in decibels."""

    def __init__(
        self, sr: int = 22050, n_fft: int = 512, hop_length: int | None = None, win_length: int | None = None,
        window: Any = "hann", power: float = 2.0, center: bool = True, pad_mode: str = "reflect", n_mels: int = 64,
        f_min: float = 50.0, f_max: float | None = None, htk: bool = False, norm: Any = "slaney",
        ref_value: float = 1.0, amin: float = 1e-10, top_db: float | None = None, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__()
        self._melspectrogram = MelSpectrogram(
            sr, n_fft, hop_length, win_length, window, power, center, pad_mode, n_mels, f_min, f_max, htk, norm, dtype
        )
        self.ref_value, self.amin, self.top_db = ref_value, amin, top_db

    def forward(self, x: Tensor) -> Tensor:
        return power_to_db(self._melspectrogram(x), self.ref_value, self.amin, self.top_db)


class MFCC(Layer):
    """The first `n_mfcc` cosine coefficients of a `LogMelSpectrogram`."""

    dct_matrix: Tensor

    def __init__(
        self, sr: int = 22050, n_mfcc: int = 40, n_fft: int = 512, hop_length: int | None = None,
        win_length: int | None = None, window: Any = "hann", power: float = 2.0, center: bool = True,
        pad_mode: str = "reflect", n_mels: int = 64, f_min: float = 50.0, f_max: float | None = None, htk: bool = False,
        norm: Any = "slaney", ref_value: float = 1.0, amin: float = 1e-10, top_db: float | None = None,
        dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__()
        if n_mfcc > n_mels:
            raise ValueError(f"MFCC: n_mfcc cannot exceed n_mels, got {n_mfcc} and {n_mels}.")
        self._log_melspectrogram = LogMelSpectrogram(
            sr, n_fft, hop_length, win_length, window, power, center, pad_mode, n_mels, f_min, f_max, htk, norm,
            ref_value, amin, top_db, dtype,
        )  # fmt: skip
        self.register_buffer("dct_matrix", create_dct(n_mfcc, n_mels, dtype=dtype))

    def forward(self, x: Tensor) -> Tensor:
        return tensor.matmul(self.dct_matrix, self._log_melspectrogram(x), transpose_x=True)
