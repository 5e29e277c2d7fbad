"""Transforms that interpolate. Pillow does so for its images; arrays and tensors are resized as OpenCV does it.

Coordinates are (x, y) from the top left corner of the image, so the first pixel's centre is (0.5, 0.5).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from proa._lib.data.images import is_pil, pillow, scaled_size
from proa._lib.ops.resizing import axis_taps, column_taps, image_taps
from proa._lib.ops.support import check_choice
from proa.vision.transforms._pixels import (
    colour,
    constant,
    floating,
    pil_colour,
    repack,
    rounded_like,
    size_of,
    take,
    unpack,
    where,
)

Point = Sequence[float]

_WARP_MODES = ("nearest", "bilinear", "bicubic")
_RESIZE_MODES = (*_WARP_MODES, "lanczos")


def _blend(x: Any, axis: int, index: np.ndarray, weights: np.ndarray) -> Any:
    """The weighted sum of the pixels that the taps name along `axis`, which counts from the end."""
    if len(index) == 1:
        return take(x, index[0], axis)
    total = None
    for places, weight in zip(index, weights):
        part = floating(take(x, places, axis))
        part = part * constant(weight.reshape(-1, *[1] * (-1 - axis)), part)
        total = part if total is None else total + part
    return total


def _in_dtype(result: Any, x: Any) -> Any:
    return result if result.dtype == x.dtype else rounded_like(result, x)


def resize(img: Any, size: Any, interpolation: str = "bilinear") -> Any:
    """Scale to `size`: a height and a width, or one integer for the shorter side, which keeps the proportions."""
    rows, columns = size_of("resize", img)
    height, width = scaled_size("resize", size, rows, columns)
    if is_pil(img):
        check_choice("resize", "interpolation of a PIL image", interpolation, (*_RESIZE_MODES, "box", "hamming"))
        return img.resize((width, height), pillow().Resampling[interpolation.upper()])
    check_choice("resize", "interpolation", interpolation, (*_RESIZE_MODES, "area"))
    x = unpack("resize", img)
    result = _blend(x, -3, *image_taps(rows, height, interpolation))
    lead, channels = list(result.shape[:-2]), x.shape[-1]
    across = column_taps(columns, width, interpolation, channels)
    result = _blend(result.reshape([*lead, columns * channels]), -1, *across)
    return repack(_in_dtype(result, x).reshape([*lead, width, channels]), img)


def _warp(name: str, img: Any, inverse: np.ndarray, size: tuple[int, int], interpolation: str, fill: Any) -> Any:
    """An image of `size` whose point (x, y, 1) shows the point `inverse @ (x, y, 1)` of `img`."""
    check_choice(name, "interpolation", interpolation, _WARP_MODES)
    if is_pil(img):
        pil, is_affine = pillow(), not inverse[2, :2].any()
        method, count = (pil.Transform.AFFINE, 6) if is_affine else (pil.Transform.PERSPECTIVE, 8)
        resampling, fill = pil.Resampling[interpolation.upper()], pil_colour(name, fill, img)
        return img.transform(size[::-1], method, inverse.reshape(-1)[:count].tolist(), resampling, fillcolor=fill)
    x = unpack(name, img)
    *lead, rows, columns, channels = x.shape
    v, u = np.indices(size).reshape(2, -1) + 0.5
    across, down, depth = (a * u + b * v + c for a, b, c in inverse)
    depth[depth == 0] = 1e-30
    across, down = across / depth, down / depth
    (row, row_weight), (column, column_weight) = (
        axis_taps(down, rows, interpolation),
        axis_taps(across, columns, interpolation),
    )
    index, weights = row[:, None] * columns + column, row_weight[:, None] * column_weight
    flat = x.reshape([*lead, rows * columns, channels])
    result = _in_dtype(_blend(flat, -2, index.reshape(-1, len(u)), weights.reshape(-1, len(u))), x)
    is_inside = (across >= 0) & (across < columns) & (down >= 0) & (down < rows)
    result = where(is_inside[:, None], result, constant(colour(name, fill, channels), x))
    return repack(result.reshape([*lead, *size, channels]), img)


def _shift(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def _turn(degrees: float) -> np.ndarray:
    """Clockwise on the screen, and exact at right angles."""
    cos, sin = (round(function(math.radians(degrees % 360)), 15) for function in (math.cos, math.sin))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _point(name: str, argument: str, value: Any) -> tuple[float, float]:
    if np.shape(value) != (2,):
        raise ValueError(f"{name}: {argument} must be two numbers, x and y, got {value!r}.")
    return float(value[0]), float(value[1])


def rotate(
    img: Any,
    angle: float,
    interpolation: str = "nearest",
    expand: bool = False,
    center: Point | None = None,
    fill: Any = 0,
) -> Any:
    """Turn by `angle` degrees counter-clockwise about `center`. With `expand`, the result grows to hold it all."""
    rows, columns = size = size_of("rotate", img)
    x, y = (columns / 2, rows / 2) if center is None else _point("rotate", "center", center)
    inverse = _shift(x, y) @ _turn(float(angle)) @ _shift(-x, -y)
    if expand:
        corners = (inverse @ [[0, columns, columns, 0], [0, 0, rows, rows], [1, 1, 1, 1]])[1::-1]
        spans = np.ptp(corners, axis=1) if angle % 90 == 0 else np.ceil(corners.max(1)) - np.floor(corners.min(1))
        size = round(spans[0]), round(spans[1])
        inverse = inverse @ _shift((columns - size[1]) / 2, (rows - size[0]) / 2)
    return _warp("rotate", img, inverse, size, interpolation, fill)


def affine(
    img: Any,
    angle: float,
    translate: Point,
    scale: float,
    shear: Any,
    interpolation: str = "nearest",
    fill: Any = 0,
    center: Point | None = None,
) -> Any:
    """Shear by degrees (along x, or x and y), turn clockwise and scale, all about `center`; then translate."""
    rows, columns = size = size_of("affine", img)
    if not scale > 0:
        raise ValueError(f"affine: scale must be positive, got {scale}.")
    x, y = (columns / 2, rows / 2) if center is None else _point("affine", "center", center)
    right, down = _point("affine", "translate", translate)
    shear = (shear, 0) if np.ndim(shear) == 0 else [shear[0]] * 2 if len(shear) == 1 else shear
    tan_x, tan_y = np.tan(np.radians(_point("affine", "shear", shear)))
    unshear = np.array([[1 + tan_x * tan_y, tan_x, 0], [tan_y, 1, 0], [0, 0, scale]]) / scale
    inverse = _shift(x, y) @ unshear @ _turn(-float(angle)) @ _shift(-x - right, -y - down)
    return _warp("affine", img, inverse, size, interpolation, fill)


def perspective(
    img: Any, startpoints: Sequence[Point], endpoints: Sequence[Point], interpolation: str = "nearest", fill: Any = 0
) -> Any:
    """The projection that takes four `startpoints` (x, y) to four `endpoints`."""
    problem = f"perspective: expected twice four points (x, y), no three in line, got {startpoints} and {endpoints}."
    if not np.shape(startpoints) == np.shape(endpoints) == (4, 2):
        raise ValueError(problem)
    equations = []
    for (x, y), (u, v) in zip(startpoints, endpoints):
        equations += [[u, v, 1, 0, 0, 0, -x * u, -x * v], [0, 0, 0, u, v, 1, -y * u, -y * v]]
    try:
        solution = np.linalg.solve(np.array(equations, float), np.array(startpoints, float).reshape(-1))
    except np.linalg.LinAlgError:
        raise ValueError(problem) from None
    return _warp(
        "perspective", img, np.append(solution, 1).reshape(3, 3), size_of("perspective", img), interpolation, fill
    )
