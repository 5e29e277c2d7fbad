"""Windows by name. Each is a function of points t from -1 to 1, and of their number."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from proa._engine.core.tensor import Tensor
from proa._lib.arguments import converted, dtype_or
from proa._lib.ops.support import check_choice


def _cosines(*weights: float) -> Callable[..., np.ndarray]:
    return lambda t, size: sum(weight * np.cos(order * np.pi * t) for order, weight in enumerate(weights))  # type: ignore[return-value]


def _samples(t: np.ndarray, size: int) -> np.ndarray:
    """The distances from the middle."""
    return t * (size - 1) / 2


def _tukey(t: np.ndarray, size: int, alpha: float = 0.5) -> np.ndarray:
    alpha = min(alpha, 1)
    return 0.5 + 0.5 * np.cos(np.pi * ((abs(t) - 1) / alpha + 1).clip(0)) if alpha > 0 else np.ones(size)


def _exponential(t: np.ndarray, size: int, center: float | None = None, tau: float = 1.0) -> np.ndarray:
    return np.exp(-abs(np.arange(size) - ((size - 1) / 2 if center is None else center)) / tau)


def _taylor(t: np.ndarray, size: int, nbar: int = 4, sll: float = 30, norm: bool = True) -> np.ndarray:
    spread, orders = (np.arccosh(10 ** (sll / 20)) / np.pi) ** 2, np.arange(1, nbar)
    zeros = nbar**2 * (spread + (orders - 0.5) ** 2) / (spread + (nbar - 0.5) ** 2)
    squares = orders[:, None] ** 2
    others = np.where(squares == orders**2, 1, 1 - squares / orders**2).prod(1)
    weights = (-1.0) ** (orders + 1) * (1 - squares / zeros).prod(1) / others
    window = 1 + weights @ np.cos(2 * np.pi * orders[:, None] * _samples(t, size) / size)
    return window / (1 + weights.sum()) if norm else window


_WINDOWS: dict[str, Callable[..., np.ndarray]] = {
    "hann": _cosines(0.5, 0.5),
    "hamming": _cosines(0.54, 0.46),
    "blackman": _cosines(0.42, 0.5, 0.08),
    "nuttall": _cosines(0.3635819, 0.4891775, 0.1365995, 0.0106411),
    "bartlett": lambda t, size: 1 - abs(t),
    "triang": lambda t, size: 1 - 2 * abs(_samples(t, size)) / (size + size % 2),
    "bohman": lambda t, size: (1 - abs(t)) * np.cos(np.pi * t) + np.sin(np.pi * abs(t)) / np.pi,
    "cosine": lambda t, size: np.cos(np.pi * _samples(t, size) / size),
    "gaussian": lambda t, size, std: np.exp(-0.5 * (_samples(t, size) / std) ** 2),
    "general_gaussian": lambda t, size, p, sig: np.exp(-0.5 * abs(_samples(t, size) / sig) ** (2 * p)),
    "kaiser": lambda t, size, beta: np.i0(beta * np.sqrt(1 - t * t)) / np.i0(beta),
    "exponential": _exponential,
    "tukey": _tukey,
    "taylor": _taylor,
}


def get_window(window: Any, win_length: int, fftbins: bool = True, dtype: Any = "float64") -> Tensor:
    """A window by its name, or by a tuple of that and its parameters. With `fftbins` it is periodic."""
    name, *parameters = window if isinstance(window, tuple) else (window,)
    check_choice("get_window", "window", name, _WINDOWS)
    size = win_length + bool(fftbins)
    try:
        values = _WINDOWS[name](np.linspace(-1, 1, size), size, *parameters) if win_length > 1 else np.ones(size)
    except TypeError:
        raise ValueError(f"get_window: {window!r} does not have the parameters of a {name} window.") from None
    return converted(values[:win_length], dtype_or(dtype))
